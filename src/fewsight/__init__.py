"""Few-shot image classification with Vision Transformers."""

import os

# Nothing reports home. These libraries read their switch on import, and worker processes inherit it.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
