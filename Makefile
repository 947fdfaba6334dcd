.PHONY: test lint

# Unit, property and end-to-end tests. The last mostly wait, so several run at once.
test:
	e2e/get-tools.sh etcd control-plane kubectl
	cargo test --locked -- --test-threads 4

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	git grep -lE '^#!.*\b(ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs shellcheck
	.ci/check-engine-imports
