#!/usr/bin/env bash
# Installs Plimsoll, emulated nodes, sample workloads and Prometheus in a throwaway cluster
# that has the image plimsoll:TAG. An emulated hour takes a minute.
#
#   scripts/trial.sh KUBECONFIG TAG
set -euo pipefail
kubeconfig=${1:?usage: trial.sh KUBECONFIG TAG}
tag=${2:?usage: trial.sh KUBECONFIG TAG}
root=$(dirname "$0")/..
readonly TIME_SCALE=60

install() {
  "${HELM:-helm}" upgrade --install --kubeconfig "$kubeconfig" --create-namespace --wait --timeout 5m "$@"
}

install plimsoll "$root/charts/plimsoll" --namespace plimsoll --set-string "image.tag=$tag" \
  --set usageInterval=2s --set "extraArgs={--time-scale=$TIME_SCALE}"

trial=(trial "$root/examples/trial" --namespace trial --set "image=plimsoll:$tag"
  --set "timeScale=$TIME_SCALE" --set-file "alerts=$root/charts/plimsoll/files/alerts.yaml")
# Nodes first, or the waiting pods would all rush to the first one that appears.
install "${trial[@]}" --set-json 'workloads=[]'
install "${trial[@]}"
