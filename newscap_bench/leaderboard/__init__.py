"""Boards, their submissions and results, and the pages that show them. See docs/leaderboard.md."""
