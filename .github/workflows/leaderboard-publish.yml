# Recomputes what the references allow, commits the results, and deploys the site.
# docs/leaderboard.md says how to set up the private references.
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
    # Never add a cache to this job. NEWSCAP_CACHE comes to hold names from the references, and
    # any pull request can read main's caches.
    steps:
      - uses: actions/checkout@v4
        with:
          ref: main # The newest commit, should this run have waited for another.
          ssh-key: ${{ secrets.RESULTS_DEPLOY_KEY }} # Unset, it falls back to the job's token.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --quiet . && newscap-bench setup
      - name: Fetch the private references
        if: vars.REFERENCES_REPOSITORY != ''
        uses: actions/checkout@v4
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
      - name: Recompute and rebuild
        run: |
          newscap-bench leaderboard update
          newscap-bench leaderboard build --site build/site
      - name: Commit the results
        run: |
          git add leaderboards
          if ! git diff --cached --quiet; then
            git -c user.name="github-actions[bot]" \
              -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
              commit --message "Update the leaderboards"
            git push
          fi
      - uses: actions/upload-pages-artifact@v3
        with:
          path: build/site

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
        uses: actions/deploy-pages@v4
