"""Builds a model's TensorRT engines ahead of a survey. It needs neither torch nor the onnx package."""

from edge.inference import engines, providers
from edge.inference.detector import Detector
from edge.inference.health import HealthRater
from edge.inference.model_folder import Model


def build_engines(model: Model) -> list[str]:
    """Anew, so that a file that once failed is tried again. Gives a line for each network."""
    providers.require_provider("tensorrt")
    lines = []
    for name, spec, kind in (
        ("Detector", model.manifest.detector, Detector),
        ("Health", model.manifest.health, HealthRater),
    ):
        if spec:
            for variant in spec.variants.values():
                engines.forget(variant.sha256)
            session = kind(model, "tensorrt").session
            tested = "passed its self-test" if session.self_tested else "has no self-test"
            lines.append(
                f"{name} engine built in {engines.cache_folder()}, and {tested}: {session.description}"
            )
    return lines
