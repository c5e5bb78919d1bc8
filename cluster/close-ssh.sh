#!/usr/bin/env bash
# Ray opens SSH to the whole internet in a security group that it makes, whatever other rules it is given.
# Run on the head, this removes that rule from the named group, and leaves the one in cluster.yaml.
set -euo pipefail
AWS_DEFAULT_REGION=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["provider"]["region"])' \
  <~/ray_bootstrap_config.yaml)
export AWS_DEFAULT_REGION

open=$(aws ec2 describe-security-groups --query 'SecurityGroups[].GroupId' --output text \
  --filters "Name=group-name,Values=$1" Name=ip-permission.cidr,Values=0.0.0.0/0)
for group in $open; do
  aws ec2 revoke-security-group-ingress --group-id "$group" --protocol tcp --port 22 --cidr 0.0.0.0/0
done
