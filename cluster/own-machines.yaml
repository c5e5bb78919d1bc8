# Machines that you own, for `ray up cluster/own-machines.yaml`, run from the checkout's top folder.
# Each needs SSH by key, rsync and curl. Ray's ports need its token, but keep them on a network that you trust.
cluster_name: hpsearch-own

provider:
  type: local
  head_ip: YOUR_HEAD # <<< EDIT
  worker_ips: [YOUR_WORKER] # <<< EDIT

auth:
  ssh_user: YOUR_USER # <<< EDIT
  ssh_private_key: ~/.ssh/hpsearch # <<< EDIT: Ray copies this key to the head, so make one for the purpose

# Not the whole folder: Ray reads every file that is listed here, and .venv is large.
file_mounts:
  ~/hpsearch/hpsearch: hpsearch
  ~/hpsearch/strategies: strategies
  ~/hpsearch/cluster: cluster
  ~/hpsearch/pyproject.toml: pyproject.toml
  ~/hpsearch/uv.lock: uv.lock
  ~/hpsearch/README.md: README.md
  ~/hpsearch/LICENSE: LICENSE
rsync_exclude: ["__pycache__"]

setup_commands:
  - bash ~/hpsearch/cluster/install.sh

# `ray stop` ends every Ray process of that user on the machine.
head_start_ray_commands:
  - ray stop
  # The newer autoscaler never starts the workers of this provider (Ray 2.61).
  - RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
