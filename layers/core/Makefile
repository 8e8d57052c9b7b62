# `sam build` runs this in place (see samconfig.toml) and passes ARTIFACTS_DIR.
ROOT := ../..
include $(ROOT)/scripts/tools.mk

# Relative to the checkout.
POLICY ?= policy.yaml
RULES ?=
# A bundle sets both.
-include $(ROOT)/bundle.mk
located = "$(if $(filter /%,$(firstword $1)),,$(ROOT)/)$1"
# SAM does not pass the runtime or architecture on, so these repeat the templates'.
LAYER_PYTHON ?= 3.13
LAYER_PLATFORM ?= x86_64-manylinux_2_34

OUT := $(ARTIFACTS_DIR)/python
RUN = $(UV) run --quiet --isolated --no-project --python "$(PYTHON)" --with-requirements requirements.txt python -B

.PHONY: build-CoreLayer
build-CoreLayer: | $(UV)
	mkdir -p "$(OUT)"
	cp -R hpc_warden "$(OUT)"
	$(RUN) -m hpc_warden.shipping "$(OUT)/hpc_warden" $(call located,$(POLICY)) $(if $(RULES),$(call located,$(RULES)))
	$(UV) pip install --quiet --python "$(PYTHON)" --no-deps --only-binary :all: --link-mode copy \
		--python-version $(LAYER_PYTHON) --python-platform $(LAYER_PLATFORM) --requirements requirements.txt --target "$(OUT)"
	$(RUN) slim_layer.py "$(OUT)" $(LAYER_PYTHON)
