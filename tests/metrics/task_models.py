"""Made-up outputs of each kind of model, and graphs that have their shapes."""

from dataclasses import dataclass, field

import numpy as np

from quantlens.graph.builder import Builder
from quantlens.metrics.tasks import Evidence, TaskOptions, choose_task

SIDE = 128
IMAGE = (1, SIDE, SIDE, 3)
STRIDES = ((8, 1), (16, 1), (32, 1))
CLASSES = 7


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@dataclass
class Model:
    """`make` gives one sample's outputs from a random generator."""

    task: str
    make: object
    last: str = "CONV_2D"
    input: tuple = IMAGE
    input_type: str = "float32"
    options: TaskOptions = field(default_factory=TaskOptions)

    def sample(self, seed):
        outputs = self.make(np.random.default_rng(seed))
        return [np.asarray(x, "float32" if x.dtype.kind == "f" else x.dtype) for x in outputs]

    def evidence(self, count=8, **fields):
        b = Builder()
        x = b.input(self.input, dtype=self.input_type)
        ids = [b.add(self.last, [x], each.shape, dtype=each.dtype.name) for each in self.sample(0)]
        examples = [([np.zeros(self.input)], self.sample(seed)) for seed in range(count)]
        return Evidence(b.graph(*ids), 0, examples, **{"options": self.options, **fields})

    def chosen(self, name="auto"):
        return choose_task(name, self.evidence())


def noisy(outputs, level, seed=0):
    random = np.random.default_rng(seed)
    return [
        np.float32(x + level * x.std() * random.standard_normal(x.shape)) if x.size > 1 else x
        for x in outputs
    ]


class Scene:
    """Two objects, and what each anchor of a detector would say about them. All is in pixels."""

    def __init__(self, random, layout=STRIDES, classes=CLASSES):
        self.random, self.layout = random, layout
        self.centres = np.array([[30, 36], [92, 88]]) + random.uniform(-6, 6, (2, 2))
        self.sizes = random.uniform(24, 44, (2, 2))
        self.classes = random.integers(0, classes, 2)
        cells = [
            (x, y, stride)
            for stride, count in layout
            for y in range(SIDE // stride)
            for x in range(SIDE // stride)
            for _ in range(count)
        ]
        self.cell, self.stride = np.array(cells)[:, :2], np.array(cells)[:, 2:]
        self.anchor = (self.cell + 0.5) * self.stride
        distances = np.linalg.norm(self.anchor[:, None] - self.centres, axis=-1)
        nearest, count = distances.argmin(-1), len(cells)
        is_near = (distances.min(-1) < 9)[:, None]
        around = self.anchor + random.normal(0, 2, (count, 2))
        self.centre = np.where(is_near, self.centres[nearest], around)
        self.size = np.where(is_near, self.sizes[nearest], random.uniform(16, 40, (count, 2)))
        self.logit = np.where(is_near, 3, -8) + random.normal(0, 0.5, (count, 1))
        is_class = is_near & (np.arange(classes) == self.classes[nearest, None])
        noise = random.normal(0, 0.5, (count, classes))
        self.conditional = np.where(is_class, 4, -2.5) + noise
        self.logits = np.where(is_class, 3, -8) + noise
        self.low, self.high = self.centre - self.size / 2, self.centre + self.size / 2
        self.distances = np.hstack([self.anchor - self.low, self.high - self.anchor]) / self.stride

    @property
    def corners(self):
        return np.hstack([self.centres - self.sizes / 2, self.centres + self.sizes / 2]) / SIDE

    def by_stride(self, rows, form="nhwc"):
        outputs, start = [], 0
        for stride, count in self.layout:
            side = SIDE // stride
            part = rows[start : start + side * side * count]
            start += len(part)
            outputs.append(
                {
                    "nhwc": part.reshape(1, side, side, -1),
                    "nchw": part.reshape(1, side, side, -1).transpose(0, 3, 1, 2),
                    "by_anchor": part.reshape(1, side, side, count, -1).transpose(0, 3, 1, 2, 4),
                    "rows": part,
                }[form]
            )
        return outputs


def blaze(s):
    points = s.random.normal(0, 8, (len(s.cell), 14))
    return [np.hstack([s.centre - s.anchor, s.size, points])[None], s.logit[None]]


def blaze_with_untrained_anchors(s):
    boxes, scores = blaze(s)
    boxes[:, 1::2], scores[:, 1::2] = s.random.normal(0, 10, boxes[:, 1::2].shape), -50
    return [boxes, scores]


def yolox(s, curve=sigmoid):
    box = s.centre / s.stride - s.cell, np.log(s.size / s.stride)
    return np.hstack([*box, curve(s.logit), curve(s.conditional)])


def yolo5(s, unit=SIDE):
    return np.hstack([s.centre / unit, s.size / unit, sigmoid(s.logit), sigmoid(s.conditional)])


def yolo8(s, unit=1):
    return np.hstack([s.centre / unit, s.size / unit, sigmoid(s.logits)])


def yolo8_pose(s):
    points = np.tile(np.hstack([s.centre / SIDE, np.full_like(s.logit, 0.5)]), 5)
    return [np.hstack([yolo8(s, SIDE), points]).T[None]]


def yolo8_masks(s):
    rows = np.hstack([yolo8(s), s.random.normal(size=(len(s.cell), 32))])
    return [rows.T[None], s.random.normal(size=(1, 32, 32, 32))]


def yolo8_raw(s):
    bins = np.log(np.maximum(1 - np.abs(np.arange(16) - s.distances[..., None]), 1e-4)) + 8
    return np.hstack([bins.reshape(-1, 64), s.logits])


def yolo5_raw(s):
    def logit(p):
        return np.log(p / (1 - p))

    offset = np.clip((s.centre - s.anchor) / s.stride / 2 + 0.5, 0.001, 0.999)
    # An anchor that cannot reach the centre from its cell does not claim the object.
    objectness = np.where((np.abs(offset - 0.5) < 0.49).all(-1, keepdims=True), s.logit, -8)
    return np.hstack([logit(offset), logit(np.sqrt(s.size / 32) / 2), objectness, s.conditional])


def ssd_boxes(s):
    return np.hstack([10 * (s.centre - s.anchor) / 32, 5 * np.log(s.size / 32)])[:, [1, 0, 3, 2]]


def with_background(s):
    return np.hstack([np.zeros_like(s.logit), s.logits]) + 4


def final_list(s):
    rows = np.zeros((20, 6))
    rows[:2] = np.column_stack([s.corners * SIDE, [0.9, 0.8], s.classes])
    return rows[None]


def three_lists(s):
    rows = final_list(s)
    return [rows[..., 4], rows[..., [1, 0, 3, 2]] / SIDE, rows[..., 5].astype("int32")]


THREE = ((8, 3), (16, 3), (32, 3))
TWO = ((8, 2), (16, 2), (32, 2))
ANCHORS = TaskOptions(anchors=(32, 32) * 9)

# A name, the outputs from a scene, the scene's anchors and classes, and any settings.
DECODABLE = {
    "palm": (blaze, ((8, 2), (16, 6)), 1),
    "person": (blaze_with_untrained_anchors, ((8, 2), (16, 6)), 1),
    "palm, scores first": (lambda s: blaze(s)[::-1], ((8, 2), (16, 2), (32, 6)), 1),
    "palm, strides given": (
        blaze,
        ((8, 3), (32, 5)),
        1,
        TaskOptions(strides=(8, 32), anchors_per_cell=(3, 5)),
    ),
    "yolox": (lambda s: [yolox(s)[None]], STRIDES, CLASSES),
    "yolox transposed": (lambda s: [yolox(s).T[None]], STRIDES, CLASSES),
    "yolox logits by stride": (lambda s: s.by_stride(yolox(s, np.array)), STRIDES, CLASSES),
    "yolox by stride, nchw": (lambda s: s.by_stride(yolox(s), "nchw")[::-1], STRIDES, CLASSES),
    "yolov5": (lambda s: [yolo5(s)[None]], THREE, CLASSES),
    "yolov5 in pixels": (lambda s: [yolo5(s, 1)[None]], THREE, CLASSES),
    "yolov5, one class": (lambda s: [yolo5(s)[None]], THREE, 1),
    "yolov5 raw": (lambda s: s.by_stride(yolo5_raw(s)), THREE, CLASSES, ANCHORS),
    "yolov5 raw, rank 5": (lambda s: s.by_stride(yolo5_raw(s), "by_anchor"), THREE, 2, ANCHORS),
    "yolov8": (lambda s: [yolo8(s).T[None]], STRIDES, CLASSES),
    "yolov8 in shares": (lambda s: [yolo8(s, SIDE)[None]], STRIDES, 2),
    "yolov8, one class": (lambda s: [yolo8(s, SIDE).T[None]], STRIDES, 1),
    "yolov8 pose": (yolo8_pose, STRIDES, 1),
    "yolov8 masks": (yolo8_masks, STRIDES, CLASSES),
    "yolov8 raw": (lambda s: s.by_stride(yolo8_raw(s)), STRIDES, CLASSES),
    "yolov8 raw, 80 classes": (lambda s: s.by_stride(yolo8_raw(s), "nchw"), STRIDES, 80),
    "corners, y first": (
        lambda s: [np.hstack([s.low, s.high])[None, :, [1, 0, 3, 2]], sigmoid(s.logits)[None]],
        THREE,
        4,
    ),
    "distances by stride": (
        lambda s: s.by_stride(sigmoid(s.logit), "rows") + s.by_stride(s.distances, "rows"),
        TWO,
        1,
    ),
    "final list": (lambda s: [final_list(s)], STRIDES, CLASSES),
    "three lists": (three_lists, STRIDES, CLASSES),
}
UNDECODABLE = {
    "ssd": (lambda s: [ssd_boxes(s)[None], s.logits[None]], THREE, CLASSES),
    "ssd, softmax": (lambda s: [softmax(with_background(s))[None], ssd_boxes(s)[None]], THREE, 3),
    "ssd, background logit": (lambda s: [ssd_boxes(s)[None], with_background(s)[None]], THREE, 1),
    "ssd by stride": (lambda s: s.by_stride(ssd_boxes(s)) + s.by_stride(s.logits), THREE, 5),
    "yolov5 raw, no anchors": (lambda s: s.by_stride(yolo5_raw(s), "nchw"), THREE, 80),
}


def detector(outputs, layout, classes, options=None):
    def make(random):
        return outputs(Scene(random, layout, classes))

    return Model("detection", make, options=options or TaskOptions())


def blobs(random, side, count, radius):
    """A smooth bump in each of `count` channels."""
    y, x = np.indices((side, side))[..., None] / side
    centres = random.uniform(0.2, 0.8, (2, count))
    return np.exp(-((x - centres[0]) ** 2 + (y - centres[1]) ** 2) / (2 * radius**2))[None]


def class_logits(random, count, side=32):
    logits = 14 * blobs(random, side, count, 0.12) - 4
    logits[..., 0] = 4
    return logits - logits.mean(-1, keepdims=True)


def picture(random, channels, side=64):
    return (0.7 * blobs(random, side, 1, 0.3) + 0.3 * blobs(random, side, channels, 0.2)) * 0.9


def landmarks(random, count, unit, more=()):
    columns = [random.uniform(0.2, 0.8, (count, 2)) * unit]
    columns += [random.normal(0, spread, (count, 1)) for spread in more]
    return np.hstack(columns).reshape(1, -1)


def logits(random, count, lead):
    return (random.normal(size=count) + lead * np.eye(count)[random.integers(count)])[None]


def unit_vector(random):
    vector = random.normal(size=(1, 100))
    return vector / np.linalg.norm(vector)


def nchw(x):
    return x.transpose(0, 3, 1, 2)


FC = "FULLY_CONNECTED"
MODELS = {
    **{name: detector(*each) for name, each in (DECODABLE | UNDECODABLE).items()},
    "softmax": Model("classification", lambda r: [softmax(logits(r, 10, 3))], "SOFTMAX"),
    "logits": Model("classification", lambda r: [logits(r, 20, 8)], FC),
    "imagenet logits": Model("classification", lambda r: [logits(r, 1000, 4)], FC),
    "sound tags": Model(
        "classification",
        lambda r: [sigmoid(1.5 * logits(r, 521, 5) - 5), r.normal(size=(1, 1024))],
        "LOGISTIC",
        (15600,),
    ),
    "wake word": Model(
        "classification", lambda r: [sigmoid(r.normal(0, 4, (1, 1)))], "LOGISTIC", (1, 29, 13)
    ),
    "class logits": Model("segmentation", lambda r: [class_logits(r, 12)]),
    "class logits, nchw": Model(
        "segmentation", lambda r: [nchw(class_logits(r, 5))], input=(1, 3, SIDE, SIDE)
    ),
    "three classes": Model("segmentation", lambda r: [class_logits(r, 3, SIDE)]),
    "class probabilities": Model("segmentation", lambda r: [softmax(class_logits(r, 6))], "DIV"),
    "mask": Model("segmentation", lambda r: [sigmoid(30 * blobs(r, 64, 1, 0.2) - 12)], "LOGISTIC"),
    "mask logits": Model("segmentation", lambda r: [20 * blobs(r, 64, 1, 0.2) - 9]),
    "face mesh": Model(
        "keypoints",
        lambda r: [landmarks(r, 468, SIDE, [10])[None, None], r.normal(8, 1, (1, 1, 1, 1))],
    ),
    "hand": Model(
        "keypoints",
        lambda r: [
            r.normal(0, 0.04, (1, 63)),
            landmarks(r, 21, SIDE, [10]),
            r.uniform(0.8, 1, (1, 1)),
        ],
        FC,
    ),
    "body": Model(
        "keypoints",
        lambda r: [
            landmarks(r, 39, SIDE, [40, 3, 3]),
            r.uniform(0.8, 1, (1, 1)),
            20 * blobs(r, SIDE, 1, 0.2) - 9,
            12 * blobs(r, 32, 39, 0.04) - 10,
        ],
    ),
    "eye and iris": Model("keypoints", lambda r: [landmarks(r, n, SIDE, [3]) for n in (71, 5)]),
    "points in shares": Model("keypoints", lambda r: [landmarks(r, 96, 1)], FC),
    "points with scores": Model("keypoints", lambda r: [r.uniform(0.2, 0.9, (1, 1, 17, 3))]),
    "heat maps": Model("keypoints", lambda r: [nchw(blobs(r, 32, 17, 0.05))]),
    "heat logits": Model(
        "keypoints", lambda r: [10 * blobs(r, 9, 17, 0.08) - 7, r.normal(0, 5, (1, 9, 9, 34))]
    ),
    "super-resolution": Model("image", lambda r: [255 * picture(r, 3, 2 * SIDE)]),
    "style": Model("image", lambda r: [nchw(2 * picture(r, 3) - 1)], "TANH", (1, 3, 64, 64)),
    "denoiser": Model("image", lambda r: [picture(r, 3)], "LOGISTIC"),
    "depth": Model("image", lambda r: [900 * picture(r, 1)[..., 0]]),
    "disparity": Model("image", lambda r: [0.15 + 0.7 * picture(r, 1)], "LOGISTIC"),
    "unit vector": Model("embedding", lambda r: [unit_vector(r)], "DIV"),
    "face vector": Model("embedding", lambda r: [r.normal(size=(1, 128))], FC),
    "sentence": Model("embedding", lambda r: [r.normal(size=(1, 384))], "DIV", (1, 32), "int32"),
    "pooled": Model("embedding", lambda r: [r.exponential(size=(1, 1280))], "MEAN"),
    "spectral mask": Model(
        "regression", lambda r: [r.uniform(size=(1, 1, 257))], "LOGISTIC", (1, 1, 257)
    ),
}
