"""Every reader. The first that recognises a file reads it."""

from tensorcore_audit.readers import device_code, nsight, onnx, plan, tensorrt, torch

READERS = (
    torch.EXPORT,
    device_code.DEVICE_CODE,
    nsight.SYSTEMS_EXPORT,
    onnx.MODEL,
    torch.TRACE,
    tensorrt.LAYERS,
    plan.PLAN,
    nsight.COMPUTE_REPORT,
    nsight.SYSTEMS_SUMMARY,
)
