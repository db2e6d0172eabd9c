import numpy as np
import pytest

torch = pytest.importorskip("torch")

from avision_ros.errors import UserError  # noqa: E402
from avision_ros.records import Frame  # noqa: E402
from avision_ros.retina import Retina  # noqa: E402
from avision_ros.retina.layer import RetinaLayer  # noqa: E402
from avision_ros.retina.stage import RetinaSettings, RetinaStage  # noqa: E402

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=requires_cuda)]


@pytest.fixture(scope="module")
def layer(retina):
    return RetinaLayer(retina)


def create_batch(*images):
    return torch.tensor(np.array(images)).permute(0, 3, 1, 2).float()


@pytest.mark.parametrize("device", DEVICES)
def test_the_layer_equals_the_cpu_path(retina, noise, device):
    layer = RetinaLayer(retina).to(device)
    images, points = [noise, noise[::-1], 255 - noise], [(130, 100), (3.3, 190.7), (-20.5, 40)]
    vectors = layer(create_batch(*images).to(device), torch.tensor(points))
    outputs = [vectors, layer.cortical(vectors), layer.backproject(vectors)]
    for index, (image, point) in enumerate(zip(images, points, strict=True)):
        vector, cortical, backprojection = (
            out[index].movedim(0, -1).cpu().numpy() for out in outputs
        )
        expected = retina.sample(image, point)
        np.testing.assert_allclose(vector, expected, atol=1e-3)
        np.testing.assert_allclose(cortical, retina.cortical(expected), atol=0.501)
        np.testing.assert_allclose(backprojection, retina.backproject(expected), atol=0.501)


def test_the_gradient_of_the_image_is_the_transposed_map(retina, layer, noise):
    images = create_batch(noise[..., :1]).requires_grad_()
    layer.cortical(layer(images, torch.tensor([(130.5, 100)]))).sum().backward()
    fields = retina.fields.gaussians.to_sparse_matrix(noise.shape, (130.5, 100))
    expected = fields.T @ np.ravel(retina.cortex.to_sparse_matrix().sum(axis=0))
    np.testing.assert_allclose(images.grad.ravel(), expected, atol=1e-4)


def test_the_fixation_gradient_equals_the_image_gradient(layer):
    y, x = np.indices((200, 200, 1))[:2]
    fixation = torch.tensor([(100.3, 99.6)], requires_grad=True)
    layer(create_batch(2 * x - y), fixation).mean().backward()
    np.testing.assert_allclose(fixation.grad[0], (2, -1), rtol=0.1)  # The kernels are truncated.


def test_fixations_may_be_stacked_columns_and_stay_exact_in_half_precision(retina, layer):
    stripes = (torch.arange(1000.0) % 16).expand(2, 1, 200, 1000)
    fixations = torch.stack([torch.tensor([701.0, 30]), torch.tensor([100.0, 90])]).T
    half = RetinaLayer(retina).bfloat16()(stripes, fixations)
    assert half.dtype == torch.bfloat16
    np.testing.assert_allclose(half.float(), layer(stripes, fixations), atol=0.3)
    assert layer(stripes[:0], fixations[:0]).shape == (0, 1, len(retina))


def test_shape_errors_state_the_expected_shape(layer, noise):
    with pytest.raises(UserError, match="batch x 2"):
        layer(create_batch(noise, noise), torch.zeros(1, 2))
    with pytest.raises(UserError, match="channels x 4196"):
        layer.cortical(torch.zeros(1, 4196, 3))


def test_an_unknown_output_is_refused(retina):
    with pytest.raises(UserError, match="cortical"):
        RetinaLayer(retina, "cortcal")


@pytest.mark.parametrize("device", DEVICES)
def test_the_layer_fixates_the_centre_inside_a_sequential(retina, noise, device):
    network = torch.nn.Sequential(RetinaLayer(retina, "cortical"), torch.nn.Conv2d(3, 2, 3))
    images = create_batch(noise).to(device)
    network.to(device)(images).mean().backward()
    assert network[1].weight.grad.abs().min() > 0
    assert list(network.state_dict()) == ["1.weight", "1.bias"]
    expected = retina.cortical(retina.sample(noise, (130, 100)))
    np.testing.assert_allclose(network[0](images)[0].movedim(0, -1).cpu(), expected, atol=0.501)


@pytest.mark.parametrize("device", DEVICES)
def test_several_fixations_equal_one_call_for_each(retina, noise, device):
    layer = RetinaLayer(retina, "backprojection").to(device)
    images = create_batch(noise, noise[::-1]).to(device)
    fixations = torch.tensor(
        [[(130, 100), (3.3, 190.7), (-20.5, 40)], [(9, 9), (250, 1), (70, 80)]]
    )
    expected = torch.stack([layer(images, points) for points in fixations.unbind(1)], dim=1)
    assert expected.shape == (2, 3, 3, 168, 168)
    torch.testing.assert_close(layer(images, fixations), expected)


@pytest.mark.parametrize("has_fixations", [False, True])
def test_the_onnx_export_equals_the_layer_at_another_batch_size(retina, tmp_path, has_fixations):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    layer = RetinaLayer(retina.fitted((40, 40)), "cortical").eval()
    generator = torch.Generator().manual_seed(0)
    images = 255 * torch.rand(3, 3, 48, 64, generator=generator)
    inputs = (images, 70 * torch.rand(3, 2, 2, generator=generator) - 10)[: 1 + has_fixations]
    batch_axes = [{0: "batch"}] * len(inputs)
    examples = tuple(tensor[:2].flip(0) for tensor in inputs)
    torch.onnx.export(layer, examples, tmp_path / "r.onnx", dynamo=True, dynamic_shapes=batch_axes)
    session = onnxruntime.InferenceSession(tmp_path / "r.onnx")
    feed = {node.name: t.numpy() for node, t in zip(session.get_inputs(), inputs, strict=True)}
    np.testing.assert_allclose(session.run(None, feed)[0], layer(*inputs), atol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels", [slice(None), 0])
def test_the_stage_gives_the_same_glimpse_on_a_device(noise, device, channels):
    frame, stage = Frame(noise[..., channels]), RetinaStage(RetinaSettings())
    expected = stage.step(frame, (30.5, 60))
    stage.configure(RetinaSettings(device=device))
    glimpse = stage.step(frame, (30.5, 60))
    assert (glimpse.retina.device, glimpse.retina.field) == (device, 200)
    np.testing.assert_allclose(glimpse.vector, expected.vector, atol=1e-3)
    np.testing.assert_allclose(glimpse.cortical(), expected.cortical().astype(int), atol=1)
    np.testing.assert_allclose(glimpse.backprojection(), expected.backprojection() * 1.0, atol=1)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_an_unusable_device_is_refused(device):
    with pytest.raises(UserError, match=f"device='{device}'"):
        RetinaStage(RetinaSettings(device=device))


@requires_cuda
@pytest.mark.parametrize("output", ["vector", "cortical", "backprojection"])
@pytest.mark.parametrize(("field", "channel_count"), [(168, 3), (168, 1), (500, 6), (40, 4)])
def test_triton_values_and_gradients_equal_float64_operators(field, channel_count, output):
    retina = Retina.standard("4k", field=field)
    torch.manual_seed(0)
    images = torch.rand(2, 201, 263, channel_count, device="cuda").permute(0, 3, 1, 2)
    points = [[(130.3, 99.6), (-20.5, 3), (9000, 50)], [(262, 200), (0, 0), (70.01, 210.99)]]
    inputs = images.requires_grad_(), torch.tensor(points, device="cuda", requires_grad=True)
    values = RetinaLayer(retina, output, use_triton=True).cuda()(*inputs)
    expected = RetinaLayer(retina, output, use_triton=False).cuda().double()(*inputs)
    torch.testing.assert_close(values, expected.float(), atol=1e-5, rtol=0)
    weights = torch.randn_like(values)
    for tensor in inputs:
        (gradient,) = torch.autograd.grad(values, tensor, weights, retain_graph=True)
        (reference,) = torch.autograd.grad(expected, tensor, weights.double(), retain_graph=True)
        assert (gradient - reference).norm() < 1e-4 * reference.norm()


@requires_cuda
@pytest.mark.parametrize("is_image_fixed", [False, True])
def test_triton_backpropagates_to_one_input_alone(retina, noise, is_image_fixed):
    inputs = create_batch(noise).cuda(), torch.tensor([(100.3, 99.6)], device="cuda")
    variable = inputs[is_image_fixed].requires_grad_()
    layers = (RetinaLayer(retina, use_triton=choice).cuda() for choice in (True, False))
    gradient, expected = (torch.autograd.grad(f(*inputs).square().sum(), variable) for f in layers)
    assert (gradient[0] - expected[0]).norm() < 1e-3 * expected[0].norm()


@requires_cuda
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.bfloat16])
def test_triton_reads_other_dtypes(retina, noise, dtype):
    layer, images = (
        RetinaLayer(retina, "cortical", use_triton=True).cuda(),
        create_batch(noise).cuda(),
    )
    expected = layer(images)
    torch.testing.assert_close(layer(images.to(dtype)), expected)
    half = layer.half()(images.to(dtype))
    torch.testing.assert_close(half, expected.half(), atol=0.5, rtol=0)
    assert layer(images[:0]).shape == (0, *expected.shape[1:])


@requires_cuda
def test_an_export_on_cuda_contains_only_standard_operators(retina, noise):
    layer, images = (
        RetinaLayer(retina, "cortical", use_triton=True).cuda(),
        create_batch(noise).cuda(),
    )
    program = torch.export.export(layer, (images,))
    assert "triton" not in program.graph_module.code
    torch.testing.assert_close(program.module()(images), layer(images), atol=1e-3, rtol=0)


@requires_cuda
def test_triton_stores_no_patches(retina):
    layer, images = (
        RetinaLayer(retina, use_triton=True).cuda(),
        torch.rand(64, 3, 168, 168, device="cuda"),
    )
    torch.cuda.reset_peak_memory_stats()
    allocated_bytes = torch.cuda.memory_allocated()
    vectors = layer(images)
    assert torch.cuda.max_memory_allocated() - allocated_bytes < 2 * vectors.nbytes


@requires_cuda
def test_images_on_another_device_are_refused(retina, noise):
    with pytest.raises(UserError, match="is on cpu and the layer on cuda"):
        RetinaLayer(retina, use_triton=True).cuda()(create_batch(noise))
