#!/usr/bin/env bash
# Makes a kind cluster named plimsoll and runs the trial in it. Run it again to try a change.
# It keeps its own kubeconfig, so your current context stays as it is.
set -euo pipefail
cd "$(dirname "$0")/.."
kubeconfig=$PWD/target/kind.kubeconfig

for program in docker kind helm kubectl; do
  command -v "$program" >/dev/null || {
    echo "error: make kind needs $program on PATH" >&2
    exit 1
  }
done

mkdir -p target
if grep -qx plimsoll <<<"$(kind get clusters)"; then
  kind export kubeconfig --name plimsoll --kubeconfig "$kubeconfig"
else
  kind create cluster --name plimsoll --kubeconfig "$kubeconfig" --wait 2m
fi

# A tag from the image's id makes the pods restart whenever the image changes.
docker build --tag plimsoll:kind .
id=$(docker image inspect --format '{{.Id}}' plimsoll:kind)
tag=${id: -12}
docker tag plimsoll:kind "plimsoll:$tag"
kind load docker-image --name plimsoll "plimsoll:$tag"
scripts/trial.sh "$kubeconfig" "$tag"

cat <<END

Ready. Try:

  export KUBECONFIG=$kubeconfig
  cargo run --release -- status
  kubectl -n trial rollout restart deployment web-0 web-2
  kubectl apply -f examples/hello.yaml
  kubectl -n trial port-forward deployment/prometheus 9090

Remove it with: make kind-delete
END
