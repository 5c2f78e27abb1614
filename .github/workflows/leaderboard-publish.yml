# Recomputes what the references allow, commits the results, and deploys the site.
# leaderboards/MAINTAINING.md says how to set up the private references.
name: Leaderboard publishing

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

concurrency: leaderboard-publishing

defaults:
  run:
    shell: bash

jobs:
  score:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 180
    environment: leaderboard
    permissions:
      contents: write
    outputs:
      refused: ${{ steps.publish.outputs.refused }}
    # Never add a cache to this job. NEWSCAP_CACHE comes to hold names from the references, and
    # any pull request can read main's caches.
    steps:
      - uses: actions/checkout@v5
        with:
          ref: main # The newest commit, should this run have waited for another.
          ssh-key: ${{ secrets.RESULTS_DEPLOY_KEY }} # Unset, it falls back to the job's token.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Editable, so that a second attempt below scores with the code that was merged meanwhile.
      - run: python -m pip install --quiet --editable . && newscap-bench setup
      - name: Fetch the private references
        if: vars.REFERENCES_REPOSITORY != ''
        uses: actions/checkout@v5
        with:
          repository: ${{ vars.REFERENCES_REPOSITORY }}
          ssh-key: ${{ secrets.REFERENCES_DEPLOY_KEY }}
          path: private-references
          persist-credentials: false
      - name: Move them out of the work tree
        if: vars.REFERENCES_REPOSITORY != ''
        run: |
          mv private-references "$RUNNER_TEMP/references"
          echo "NEWSCAP_REFERENCES=$RUNNER_TEMP/references" >> "$GITHUB_ENV"
      - name: Recompute, rebuild and push
        id: publish
        run: |
          for _ in 1 2 3; do
            scored=$(git rev-parse HEAD)
            newscap-bench leaderboard update
            newscap-bench leaderboard build --site build/site \
              --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
            git add leaderboards
            if git diff --cached --quiet; then exit 0; fi
            git -c user.name="github-actions[bot]" \
              -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
              commit --message "Update the leaderboards"
            if git push origin HEAD:main; then exit 0; fi
            git fetch origin main
            if [[ $(git rev-parse FETCH_HEAD) == "$scored" ]]; then
              echo "refused=true" >> "$GITHUB_OUTPUT"
              exit 0
            fi
            # Something was merged meanwhile. It may change the results, so they are made anew.
            git reset --hard FETCH_HEAD
          done
          echo "::notice::main keeps changing. The run for its newest commit will push the results."
      - uses: actions/upload-pages-artifact@v5
        with:
          path: build/site

  # A job of its own, so that the site is deployed even when main refuses the results.
  refused:
    needs: score
    if: needs.score.outputs.refused == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - run: |
          echo "::error::main refused the results. If it has required checks, add a deploy key" \
            "that may bypass them as the secret RESULTS_DEPLOY_KEY: see leaderboards/MAINTAINING.md."
          exit 1

  deploy:
    needs: score
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    permissions:
      pages: write
      id-token: write
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
