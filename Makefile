.PHONY: demo bench bench-scale soak test test-agreement lint
.PHONY: test-chart test-install test-milp test-package manifests image image-local kind kind-delete

# Unit, property and end-to-end tests. The last mostly wait, so several run at once.
test:
	e2e/get-tools.sh etcd control-plane kubectl helm prometheus promtool
	cargo test --locked -- --test-threads 4

# The simulator against a real control plane. It runs alone, as its sped-up clock cannot wait for other work.
test-agreement:
	cargo test --locked --test e2e agreement:: -- --ignored --nocapture

# Everything on, under one fault after another. Takes NODES=1000, MINUTES=30 and SEED=1. Needs Linux.
soak:
	e2e/get-tools.sh etcd control-plane helm
	cargo build --locked --release
	PLIMSOLL_BINARY="$(CURDIR)/target/release/plimsoll" cargo test --locked --test e2e soak::long -- --ignored --nocapture

# The same Deployments under the stock scheduler and under Plimsoll. Takes TRACE=PATH, NODES=N, DAYS=N and SCALE=N.
demo:
	e2e/get-tools.sh
	cargo build --locked --release --bin plimsoll --example demo
	cargo run --locked --release --quiet --example demo -- \
		$(if $(TRACE),--trace "$(TRACE)") $(if $(NODES),--nodes $(NODES)) \
		$(if $(DAYS),--days $(DAYS)) $(if $(SCALE),--time-scale $(SCALE))

# Pods per second of a real kube-scheduler, at NODES=5000 by default; then the engine alone.
bench:
	e2e/get-tools.sh
	cargo bench --locked --bench scheduler -- $(if $(NODES),--nodes $(NODES))
	cargo bench --locked --bench filter

# Start-up, memory, idle CPU and every endpoint of `serve`, at 500 and 5,000 nodes. Needs Linux.
bench-scale:
	cargo bench --locked --bench scale

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	git grep -lE '^#!.*\b(ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs shellcheck
	mypy --strict --cache-dir /dev/null benches/commands.py
	pyflakes3 benches/commands.py
	.ci/check-engine-imports

# The chart under helm 3 (`make test` uses the helm on PATH, or 4), and the alerts. Needs promtool.
test-chart:
	PLIMSOLL_TOOLS=.tools/helm3 HELM_VERSION=3.19.0 SEARCH_PATH=/dev/null e2e/get-tools.sh helm
	HELM=.tools/helm3/bin/helm cargo test --locked --test e2e chart::
	promtool test rules e2e/alerts.test.yaml

# Install, upgrade, failures and uninstall, with the chart's containers. Needs Linux, Docker and busybox.
test-install:
	cargo test --locked --test e2e install:: -- --ignored --nocapture

# The exact solver. Needs libclang, and either HiGHS or cmake and a C++ compiler.
test-milp:
	cargo clippy --locked --features milp -- -D warnings
	cargo test --locked --features milp --lib engine::batch

test-package:
	scripts/check-package.sh

manifests:
	WRITE_CRDS=1 cargo test --locked --lib api::crds
	e2e/get-tools.sh helm
	HELM=.tools/bin/helm scripts/manifests.sh > manifests/plimsoll.yaml

IMAGE ?= plimsoll:$(shell sed -n 's/^appVersion: //p' charts/plimsoll/Chart.yaml)

image:
	docker build --tag $(IMAGE) .

# The same image with nothing pulled. Needs Linux.
image-local:
	cargo build --locked --release
	scripts/image.sh target/release/plimsoll $(IMAGE)

kind:
	scripts/kind.sh

kind-delete:
	kind delete cluster --name plimsoll --kubeconfig target/kind.kubeconfig
