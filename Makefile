ROOT := .
.DEFAULT_GOAL := help
include scripts/tools.mk

.PHONY: help demo test lint deploy deploy-probe bench pin

SAM := .tools/sam/bin/sam
INSTALL := $(UV) pip install --quiet --python .venv --constraints requirements/dev.txt --editable ".[demo]"
PIN := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

help:
	@echo "make demo          run the functions against an embedded AWS"
	@echo "make test          lint, type-check and test, including a local deployment"
	@echo "make deploy        build and deploy the stack   [POLICY=file] [RULES=folder] [ARGS='sam deploy options']"
	@echo "make deploy-probe  deploy a Slurm probe         CLUSTER=id SECRET=arn SUBNETS=ids SECURITY_GROUPS=ids"
	@echo "make bench         run the benchmarks"
	@echo "make pin           pin the requirements again   [ARGS=--upgrade]"

demo: .venv/.demo
	.venv/bin/hpc-warden demo

lint: .venv/.dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

test: lint .tools/sam/.installed .tools/ministack/.installed .tools/pcluster/.installed
	.venv/bin/pytest --numprocesses 2 --dist loadgroup $(ARGS)

deploy: .tools/sam/.installed
	$(SAM) build
	$(SAM) deploy $(ARGS)

HUB ?= hpc-warden
deploy-probe: .tools/sam/.installed
	$(foreach name,CLUSTER SECRET SUBNETS SECURITY_GROUPS,$(if $($(name)),,$(error set $(name); see docs/deploying.md)))
	$(SAM) build --config-env probe
	$(SAM) deploy --config-env probe --stack-name '$(HUB)-probe-$(subst _,-,$(CLUSTER))' $(ARGS) \
		--parameter-overrides 'HubName=$(HUB)' 'ClusterId=$(CLUSTER)' 'JwtSecretArn=$(SECRET)' \
		'SubnetIds=$(SUBNETS)' 'SecurityGroupIds=$(SECURITY_GROUPS)' $(if $(IPV6),'Ipv6=$(IPV6)')

bench: .venv/.dev .tools/sam/.installed .tools/custodian/.installed
	.venv/bin/python -m benchmarks $(ARGS)

pin: | $(UV)
	$(PIN) $(ARGS) layers/core/requirements.in --output-file layers/core/requirements.txt
	$(PIN) $(ARGS) pyproject.toml --all-extras --group dev --constraints layers/core/requirements.txt \
		--output-file requirements/dev.txt
	for tool in requirements/*.in; do $(PIN) $(ARGS) $$tool --output-file $${tool%.in}.txt || exit; done

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --python "$(PYTHON)" .venv

.venv/.demo: pyproject.toml requirements/dev.txt | .venv/pyvenv.cfg $(UV)
	$(INSTALL)
	@touch $@

.venv/.dev: .venv/.demo
	$(INSTALL) --group dev
	@touch $@

# Each tool pins a botocore of its own, so none can share an environment.
.tools/%/.installed: requirements/%.txt | $(UV)
	$(UV) venv --quiet --clear --python "$(PYTHON)" $(@D)
	$(UV) pip sync --quiet --python $(@D) $<
	@touch $@
