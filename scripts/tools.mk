# Shared by the two Makefiles, which set ROOT to the checkout's relative path.
ifeq ($(OS),Windows_NT)
$(error the build needs a POSIX shell and Python: on Windows, run it under WSL; see docs/deploying.md)
endif

PYTHON ?= $(or $(shell sh $(ROOT)/scripts/find-python.sh),$(error no usable Python))
UV := $(ROOT)/.tools/uv/bin/uv
export UV_PYTHON_DOWNLOADS := never

$(UV):
	"$(PYTHON)" -m venv $(ROOT)/.tools/uv
	$(ROOT)/.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check uv==0.14.0
