# An AWS cluster for `ray up cluster.yaml`, run from this folder: a small head, and 0 to 56 spot GPUs.
# Fill in the two lines marked EDIT. docs/cluster.md has the steps from here to a report.
cluster_name: hpsearch
max_workers: 56
upscaling_speed: 10
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false # a stopped node's disk would still be billed
  security_group:
    GroupName: hpsearch
    IpPermissions:
      - IpProtocol: tcp
        FromPort: 22
        ToPort: 22
        IpRanges:
          - CidrIp: YOUR_IP/32 # <<< EDIT: who may use SSH. No other port is open.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0, GPU: 0 } # it drives the search, and trains nothing
    node_config:
      InstanceType: m6i.xlarge
      # aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text --name \
      #   /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      ImageId: &image YOUR_IMAGE # <<< EDIT: what the command above prints
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 200, VolumeType: gp3, Encrypted: true }
  t4:
    min_workers: 0
    max_workers: 28
    resources: { CPU: 4, GPU: 1 }
    node_config:
      InstanceType: g4dn.xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: { MarketType: spot }
  a10g:
    min_workers: 0
    max_workers: 28
    resources: { CPU: 4, GPU: 1 }
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: { MarketType: spot }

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

setup_commands: []
head_setup_commands:
  - bash ~/hpsearch/cluster/close-ssh.sh hpsearch
  - bash ~/hpsearch/cluster/install.sh
worker_setup_commands:
  - bash ~/hpsearch/cluster/install.sh

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
