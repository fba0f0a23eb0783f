# A GitHub Actions job that mends a failing test within a budget, and opens a pull request.
# Copy this to .github/workflows/, and fix-tests.sh to .github/. The runner needs swarm on its PATH.
name: Fix the tests
on: workflow_dispatch

permissions:
  contents: write
  pull-requests: write

jobs:
  fix:
    runs-on: self-hosted
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # Agents can read the checkout, so no token is left in it.
          persist-credentials: false
      # Agents have no network, so whatever the tests need is fetched first.
      - run: cargo fetch
      - run: .github/fix-tests.sh 'cargo test --offline' 'tests/**'
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          BUDGET: "2"
      - name: Open a pull request if there is a fix
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          [ "$(git rev-parse HEAD)" != "$GITHUB_SHA" ] || exit 0
          git switch --create "fix-tests-$GITHUB_RUN_ID"
          gh auth setup-git
          git push --set-upstream origin HEAD
          gh pr create --fill
