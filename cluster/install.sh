#!/usr/bin/env bash
# Installs this checkout on a node. The lock file and this Python version make all nodes alike, as Ray requires.
set -euo pipefail
python=3.11.7

export PATH="$PATH:$HOME/.local/bin"
command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | sh

extras=(--extra cluster)
if nvidia-smi -L >/dev/null 2>&1; then extras+=(--extra gpu); fi
# Outside the checkout, which the head copies to the workers.
UV_PROJECT_ENVIRONMENT=~/.hpsearch-env uv sync --project ~/hpsearch --frozen --no-dev --python $python "${extras[@]}"

# Ray's launcher runs its commands in a shell that reads this file. With statistics off, a head would still report that.
line='export PATH=~/.hpsearch-env/bin:$PATH RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off'
grep -qsxF "$line" ~/.bashrc || echo "$line" >>~/.bashrc
