"""Writes one attention in a random one of the many ways that linalg and TOSA allow.

A value carries a letter for each dimension: b, h, i and j are the batch, head, row and key, d and e
the features of q and v, and g a KV head. The steps work on letters, in whatever order they come.
"""

import math
import random
import struct
from dataclasses import dataclass

LOWEST = {"f16": -65504.0, "bf16": -3.3895313892515355e38, "f32": -3.4028234663852886e38}
TOSA = {
    "arith.addf": "add", "arith.subf": "sub", "arith.maximumf": "maximum", "math.exp": "exp",
    "math.log": "log", "math.tanh": "tanh", "math.absf": "abs", "arith.select": "select",
    "arith.andi": "logical_and", "arith.cmpf oeq,": "equal", "arith.cmpf ogt,": "greater",
    "arith.cmpi sge,": "greater_equal", "arith.subi": "sub", "arith.addi": "add",
    "arith.cmpi sgt,": "greater", "arith.cmpi eq,": "equal", "arith.maxsi": "maximum",
}  # fmt: skip
NAMED = {"arith.addf": "add", "arith.subf": "sub", "arith.mulf": "mul", "arith.divf": "div"}
REDUCERS = {"max": "arith.maximumf", "sum": "arith.addf", "all": "arith.andi", "any": "arith.ori"}


@dataclass
class Value:
    name: str
    axes: str
    element: str


def literal(number, element):
    if element[0] == "i":
        return str(bool(number)).lower() if element == "i1" else str(number)
    if math.isfinite(number):
        return f"{number:.17e}"
    bits = struct.pack(">e" if element == "f16" else ">f", number).hex()
    return "0x" + (bits[:4] if element == "bf16" else bits)


class Writer:
    """Emits ops, each in a spelling of its own choice."""

    def __init__(self, rng, sizes, dialects, dynamic=""):
        self.rng, self.sizes, self.dialects, self.dynamic = rng, sizes, dialects, dynamic
        self.lines, self.arguments = [], []

    def shape(self, axes):
        return ["?" if a in self.dynamic else self.sizes.get(a, 1) for a in axes]

    def tensor(self, shape, element):
        return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"

    def type(self, x):
        return self.tensor(self.shape(x.axes), x.element)

    def line(self, text):
        self.lines.append(f"%{len(self.lines)} = {text}")
        return f"%{len(self.lines) - 1}"

    def emit(self, text, axes, element):
        """`@` in the text stands for the result's type."""
        result = Value("", axes, element)
        result.name = self.line(text.replace("@", self.type(result)))
        return result

    def argument(self, name, axes, element):
        self.arguments.append(Value(f"%{name}", axes, element))
        return self.arguments[-1]

    def pick(self):
        return self.rng.choice(self.dialects)

    def size(self, axis, near=()):
        x = next(x for x in [*near, *self.arguments] if axis in x.axes)
        dimension = self.line(f"arith.constant {x.axes.index(axis)} : index")
        return self.line(f"tensor.dim {x.name}, {dimension} : {self.type(x)}")

    def empty(self, axes, element, near=()):
        sizes = ", ".join(self.size(a, near) for a in axes if a in self.dynamic)
        return self.emit(f"tensor.empty({sizes}) : @", axes, element)

    def filled(self, number, axes, element, near=()):
        text = number if element == "i1" else literal(number, element)
        scalar = self.line(f"arith.constant {text} : {element}")
        empty = self.empty(axes, element, near)
        return self.emit(
            f"linalg.fill ins({scalar} : {element}) outs({empty.name} : @) -> @", axes, element
        )

    def constant(self, number, element):
        return self.emit(f"arith.constant dense<{literal(number, element)}> : @", "", element)

    def table(self, function, axes, element):
        def rows(*at):
            if len(at) == len(axes):
                return literal(function(*at), element)
            return "[" + ", ".join(rows(*at, n) for n in range(self.sizes[axes[len(at)]])) + "]"

        return self.emit(f"arith.constant dense<{rows()}> : @", axes, element)

    def generic(self, inputs, output, body, shuffles=True):
        """The body names the inputs %x0, %x1 and so on and the output %out, and defines %y."""
        loops = list(dict.fromkeys("".join(x.axes for x in [output, *inputs])))
        if shuffles:
            self.rng.shuffle(loops)
        maps = ", ".join(
            f"affine_map<({', '.join(loops)}) -> ({', '.join(x.axes)})>" for x in [*inputs, output]
        )
        kinds = ", ".join('"parallel"' if a in output.axes else '"reduction"' for a in loops)
        block = "".join(f"%x{n}: {x.element}, " for n, x in enumerate(inputs))
        return self.emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"{self.operands(inputs, output)} {{\n^bb0({block}%out: {output.element}):\n"
            f"{body}\nlinalg.yield %y : {output.element}\n}} -> @",
            output.axes,
            output.element,
        )

    def operands(self, inputs, output):
        names, types = ", ".join(x.name for x in inputs), ", ".join(map(self.type, inputs))
        return (f"ins({names} : {types}) " if inputs else "") + f"outs({output.name} : @)"

    def reshape(self, name, source, shape, element):
        """On static shapes, with TOSA."""
        kind = f"!tosa.shape<{len(shape)}>"
        values = f"{{values = dense<{shape}> : tensor<{len(shape)}xindex>}}"
        sizes = self.line(f"tosa.const_shape {values} : () -> {kind}")
        source, target = self.tensor(source, element), self.tensor(shape, element)
        return self.line(f"tosa.reshape {name}, {sizes} : ({source}, {kind}) -> {target}")

    def transpose(self, x, axes):
        order = [x.axes.index(a) for a in axes]
        if axes == x.axes:
            return x
        if self.pick() == "tosa":
            permutation = f"{{perms = array<i32: {str(order)[1:-1]}>}}"
            text = f"tosa.transpose {x.name} {permutation} : ({self.type(x)}) -> @"
        else:
            empty = self.empty(axes, x.element, [x])
            text = f"linalg.transpose {self.operands([x], empty)} permutation = {order}"
        return self.emit(text, axes, x.element)

    def with_units(self, x, axes):
        x = self.transpose(x, "".join(a for a in axes if a in x.axes))
        padded = "".join(a if a in x.axes else "1" for a in axes)
        if padded == x.axes:
            return x
        name = self.reshape(x.name, self.shape(x.axes), self.shape(padded), x.element)
        return Value(name, padded, x.element)

    def broadcast(self, x, axes, near=()):
        x = self.transpose(x, "".join(a for a in axes if a in x.axes))
        added = [n for n, a in enumerate(axes) if a not in x.axes]
        if not added:
            return x
        operands = self.operands([x], self.empty(axes, x.element, near))
        return self.emit(f"linalg.broadcast {operands} dimensions = {added}", axes, x.element)

    def map(self, op, *inputs):
        """An elementwise op. A number stands for a constant."""
        element = next(x.element for x in reversed(inputs) if isinstance(x, Value))
        if element == "i1" and op == "arith.select":
            element = self.float
        inputs = [x if isinstance(x, Value) else self.constant(x, element) for x in inputs]
        widest = max(inputs, key=lambda x: len(x.axes))
        axes = "".join(dict.fromkeys("".join(x.axes for x in [widest, *inputs])))
        result = "i1" if "cmp" in op else element
        dialect = self.pick()
        if dialect == "tosa" and axes and (op in TOSA or op in NAMED):
            return self.map_tosa(op, [self.with_units(x, axes) for x in inputs], axes, result)
        if dialect == "named":
            inputs = [self.broadcast(x, axes, inputs) for x in inputs]
            if op in NAMED and self.rng.random() < 0.5:
                operands = self.operands(inputs, self.empty(axes, result, inputs))
                return self.emit(f"linalg.{NAMED[op]} {operands} -> @", axes, result)
            types = ", ".join(dict.fromkeys(map(self.type, inputs)))
            return self.emit(f"{op} {', '.join(x.name for x in inputs)} : {types}", axes, result)
        names = ", ".join(f"%x{n}" for n in range(len(inputs)))
        output = self.empty(axes, result, inputs)
        return self.generic(inputs, output, f"%y = {op} {names} : {element}")

    def map_tosa(self, op, inputs, axes, result):
        def tosa(name, inputs, axes):
            names, types = ", ".join(x.name for x in inputs), ", ".join(map(self.type, inputs))
            return self.emit(f"tosa.{name} {names} : ({types}) -> @", axes, result)

        if op == "arith.divf":
            inputs[1] = tosa("reciprocal", inputs[1:], inputs[1].axes)
        if op in ("arith.mulf", "arith.divf"):
            return tosa("mul", [*inputs, self.tosa_zero("i8")], axes)
        return tosa(TOSA[op], inputs, axes)

    def tosa_zero(self, element):
        values = f"<{{values = dense<{literal(0, element)}> : @}}>"
        return self.emit(f'"tosa.const"() {values} : () -> @', "1", element)

    def cast(self, x, element):
        if element == x.element:
            return x
        if self.pick() == "tosa":
            return self.emit(f"tosa.cast {x.name} : ({self.type(x)}) -> @", x.axes, element)
        op = "sitofp" if x.element[0] == "i" else "extf" if element == "f32" else "truncf"
        output = self.empty(x.axes, element, [x])
        return self.generic([x], output, f"%y = arith.{op} %x0 : {x.element} to {element}")

    def count(self, axis):
        if self.pick() == "tosa":
            return self.table(lambda n: n, axis, "i32")
        body = "%n = linalg.index 0 : index\n%y = arith.index_cast %n : index to i32"
        return self.generic([], self.empty(axis, "i32"), body)

    def reduce(self, kind, x, axis):
        axes, place, dialect = x.axes.replace(axis, ""), x.axes.index(axis), self.pick()
        if dialect == "tosa":
            text = f"tosa.reduce_{kind} {x.name} {{axis = {place} : i32}} : ({self.type(x)}) -> @"
            kept = self.emit(text, x.axes.replace(axis, "1"), x.element)
            name = self.reshape(kept.name, self.shape(kept.axes), self.shape(axes), x.element)
            return Value(name, axes, x.element)
        start = {"max": -math.inf, "sum": 0, "all": 1, "any": 0}[kind]
        output = self.filled(start, axes, x.element, [x])
        if dialect == "named":
            operands = f"{self.operands([x], output)} dimensions = [{place}]"
            return self.emit(f"linalg.reduce {{ {REDUCERS[kind]} }} {operands}", axes, x.element)
        return self.generic([x], output, f"%y = {REDUCERS[kind]} %x0, %out : {x.element}")

    def softmax(self, x, axis):
        operands = self.operands([x], self.empty(x.axes, x.element, [x]))
        text = f"linalg.softmax dimension({x.axes.index(axis)}) {operands} -> @"
        return self.emit(text, x.axes, x.element)

    def join(self, x, pair, axis):
        """Collapses two neighbouring dimensions."""
        place, axes = x.axes.index(pair), x.axes.replace(pair, axis)
        if self.pick() == "tosa":
            name = self.reshape(x.name, self.shape(x.axes), self.shape(axes), x.element)
            return Value(name, axes, x.element)
        text = f"tensor.collapse_shape {x.name} {groups(len(axes), place)} : {self.type(x)} into @"
        return self.emit(text, axes, x.element)

    def concatenate(self, x, y, axis):
        """`y` has the dimensions of `x` but for one, along which they join to give `axis`."""
        place = next(n for n, a in enumerate(x.axes) if a != y.axes[n])
        operands, types = f"{x.name}, {y.name}", f"({self.type(x)}, {self.type(y)}) -> @"
        text = f"tensor.concat dim({place}) {operands} : {types}"
        if self.pick() == "tosa":
            text = f"tosa.concat {operands} {{axis = {place} : i32}} : {types}"
        return self.emit(text, x.axes.replace(x.axes[place], axis), x.element)

    def slice(self, x, axis, part, first):
        """On static shapes."""
        axes = x.axes.replace(axis, part)
        offsets = [first * (a == part) for a in axes]
        place = f"{offsets} {self.shape(axes)} {[1] * len(axes)}"
        return self.emit(f"tensor.extract_slice {x.name}{place} : {self.type(x)} to @", axes, "f32")

    def gather(self, x, indices):
        """Along the first dimension of `x`."""
        axes = indices.axes + x.axes[1:]
        loops = range(len(indices.axes), len(axes))
        body = "".join(f"%i{n} = linalg.index {n} : index\n" for n in loops)
        body += "%n = arith.index_cast %x0 : i32 to index\n"
        body += (
            f"%y = tensor.extract {x.name}[%n{''.join(f', %i{n}' for n in loops)}] : {self.type(x)}"
        )
        return self.generic([indices], self.empty(axes, x.element), body, shuffles=False)

    def part(self, x, axis, pair):
        place, axes = x.axes.index(axis), x.axes.replace(axis, pair)
        sizes = [self.size(a, [x]) if a in self.dynamic else str(self.sizes[a]) for a in axes]
        operands = f"{x.name} {groups(len(x.axes), place)} output_shape [{', '.join(sizes)}]"
        return self.emit(f"tensor.expand_shape {operands} : {self.type(x)} into @", axes, x.element)

    def matmul(self, x, y, row, inner, column):
        batch, dialect = "".join(a for a in "bh" if a in x.axes), self.pick()
        if self.rng.random() < 0.25:
            x, y, row, column = y, x, column, row
        if dialect == "generic":
            output = self.filled(0, batch + row + column, x.element, [x, y])
            body = f"%p = arith.mulf %x0, %x1 : {x.element}\n%y = arith.addf %out, %p : {x.element}"
            return self.generic([x, y], output, body)
        x, y = self.transpose(x, batch + row + inner), self.transpose(y, batch + inner + column)
        if batch == "bh":
            x, y = self.join(x, "bh", "n"), self.join(y, "bh", "n")
        axes = x.axes[:-1] + column
        if dialect == "tosa" and batch:
            zero = self.tosa_zero(x.element)
            types = ", ".join(map(self.type, [x, y, zero, zero]))
            text = f"tosa.matmul {x.name}, {y.name}, {zero.name}, {zero.name} : ({types}) -> @"
        else:
            operands = self.operands([x, y], self.filled(0, axes, x.element, [x, y]))
            text = f"linalg.{'batch_' if batch else ''}matmul {operands} -> @"
        product = self.emit(text, axes, x.element)
        return self.part(product, "n", "bh") if batch == "bh" else product

    def function(self, results):
        arguments = ", ".join(f"{x.name}: {self.type(x)}" for x in self.arguments)
        names, types = ", ".join(x.name for x in results), ", ".join(map(self.type, results))
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}\n"


def groups(rank, place):
    return [[n, n + 1] if n == place else [n + (n > place)] for n in range(rank)]


NEAR_MISSES = {
    "axis": "another axis",
    "twice": "used twice",
    "between": "comes between",
    "centred": "cannot be fused",
    "other-sum": "sum is not that",
    "clamp": "sum is changed",
    "dropout": "does more than guard",
}


class Spelling:
    """`text` is a function. Raising it must give `clauses`, or for a near miss `remark`."""

    def __init__(self, seed, near_miss=None):
        self.rng = rng = random.Random(seed)
        self.near_miss, self.remark = near_miss, NEAR_MISSES.get(near_miss)
        self.clauses = set()
        sizes = {"b": rng.randint(1, 3), "g": rng.randint(1, 2), "r": rng.choice([1, 1, 2, 3])}
        sizes |= {a: rng.randint(3, 9) for a in "ijde"} | {"h": sizes["g"] * sizes["r"]}
        sizes |= {"n": sizes["b"] * sizes["h"]} | rng.choice([{}, {"j": sizes["i"]}])
        dialects = rng.choice([["generic"], ["named"], ["tosa"], ["generic", "named", "tosa"]])
        dynamic = "" if "tosa" in dialects else rng.choice(["", "", "ij", "bn", "bnij"])
        self.w = w = Writer(rng, sizes, dialects, dynamic)
        self.sizes = sizes
        self.element = rng.choice(["f32", "f32", "f16", "bf16"])
        self.batch = rng.choice(["bh", "bh", "bh", "b", ""])
        w.float = "f32"
        q, k, v = self.operand("q", "id"), self.operand("k", "jd"), self.operand("v", "je")
        out, *others = self.attend(self.hide(self.score(q, k)), v)
        out = w.transpose(w.cast(out, self.element), self.order(self.batch + "ie"))
        self.text = w.function([out, *others])

    def chance(self, probability):
        return self.rng.random() < probability

    def order(self, axes):
        orders = [axes, axes, "".join(self.rng.sample(axes, len(axes)))]
        if len(axes) == 4:
            orders.append(axes[0] + axes[2] + axes[1] + axes[3])
        return self.rng.choice(orders)

    def operand(self, name, axes):
        w = self.w
        is_grouped = name != "q" and self.batch == "bh" and self.sizes["r"] > 1
        x = w.argument(name, self.order(("bg" if is_grouped else self.batch) + axes), self.element)
        if is_grouped:
            x = w.join(w.broadcast(x, "bgr" + axes), "gr", "h")
        return w.cast(x, "f32")

    def scaled(self, x):
        if self.chance(0.5):
            return x
        op = self.rng.choice(["arith.mulf", "arith.divf"])
        return self.w.map(op, x, self.rng.choice([0.5, 1.25, -0.75, 2.0]))

    def score(self, q, k):
        w = self.w
        s = self.scaled(w.matmul(self.scaled(q), self.scaled(k), "i", "d", "j"))
        extra = self.rng.choice([None, None, None, "softcap", "bias", "alibi", "abs"])
        if extra == "softcap":
            s = w.map("arith.mulf", w.map("math.tanh", w.map("arith.divf", s, 4.0)), 4.0)
        elif extra == "bias":
            s = w.map("arith.addf", s, w.argument("bias", self.some_axes(), "f32"))
        elif extra == "alibi":
            s = w.map("arith.addf", s, w.map("arith.mulf", w.cast(self.distance(), "f32"), 0.25))
        elif extra == "abs":
            s = w.map("math.absf", s)
        self.clauses |= {"score" if extra in ("alibi", "abs") else extra} - {None}
        if self.near_miss == "centred":
            s = w.map("arith.mulf", s, w.map("math.tanh", w.reduce("sum", s, "j")))
        return s

    def some_axes(self):
        return "".join(a for a in self.batch + "i" if self.chance(0.6)) + "j"

    def distance(self):
        return self.w.map("arith.subi", self.w.count("j"), self.w.count("i"))

    def band(self):
        """A condition, and whether it leaves each row a key."""
        w, surplus = self.w, self.sizes["j"] - self.sizes["i"]
        is_static = "i" not in w.dynamic
        upper = self.rng.choice([0, 0, surplus if is_static else 0, 1])
        lower = (
            self.rng.choice([None, min(upper, 0) - 1]) if upper != surplus or not upper else None
        )
        visible = lambda i, j: (lower is None or lower <= j - i) and j - i <= upper  # noqa: E731
        rows = [[visible(i, j) for j in range(self.sizes["j"])] for i in range(self.sizes["i"])]
        keeps_keys = all(map(any, rows)) and (is_static or lower is None)
        if not all(map(all, rows)):
            self.clauses.add("band")
        if is_static and self.chance(0.4):
            return w.table(visible, "ij", "i1"), keeps_keys
        condition = w.map("arith.cmpi sge,", upper, self.distance())
        if lower is not None:
            near = w.map("arith.cmpi sge,", self.distance(), lower)
            condition = w.map("arith.andi", condition, near)
        return condition, keeps_keys

    def hide(self, s):
        w, kind = self.w, self.rng.choice([None, "band", "band", "mask", "both"])
        if not kind:
            return s
        condition, keeps_keys = self.band() if kind != "mask" else (None, False)
        if kind != "band":
            mask = w.argument("mask", self.some_axes(), "i1")
            condition = w.map("arith.andi", condition, mask) if condition else mask
            self.clauses.add("mask")
        value = self.rng.choice([-math.inf, -math.inf, LOWEST["f32"], -30.0])
        is_plain = kind == "band" and keeps_keys and self.clauses <= {"band", "softcap"}
        if value != -math.inf and not (is_plain and value == LOWEST["f32"]):
            self.clauses = None  # It stays arithmetic, in a bias or a score region.
        if self.chance(0.5):
            return w.map("arith.select", condition, s, value)
        return w.map("arith.addf", s, w.map("arith.select", condition, 0.0, value))

    def attend(self, s, v):
        w, miss = self.w, self.near_miss
        axis = "i" if miss == "axis" else "j"
        guard = self.rng.choice([None, "select", "clamp", "sum"]) if not miss else None
        if not guard and miss not in ("other-sum", "clamp") and self.chance(0.4):
            return self.weigh(w.softmax(s, axis), v)
        top = w.reduce("max", s, axis)
        if guard == "clamp":
            top = w.map("arith.maximumf", top, LOWEST["f32"])
        elif guard == "sum":
            top = w.map("arith.select", w.map("arith.cmpf oeq,", top, -math.inf), 0.0, top)
        weights = w.map("math.exp", w.map("arith.subf", s, top))
        total = w.reduce("sum", w.map("math.exp", s) if miss == "other-sum" else weights, axis)
        if guard == "clamp" or miss == "clamp":
            total = w.map("arith.maximumf", total, 2.0 if miss else 1e-30)
        elif guard == "sum":
            total = w.map("arith.select", w.map("arith.cmpf ogt,", total, 0.0), total, 1.0)
        others = []
        if not miss and self.chance(0.3):
            lse = w.map("arith.addf", top, w.map("math.log", total))
            others = [w.transpose(lse, self.batch + "i")]
        is_late = not miss and self.chance(0.3)
        x = w.matmul(weights, v, "i", "j", "e") if is_late else weights
        x = w.map("arith.divf", x, total)
        if guard == "select":
            is_empty = w.reduce("all", w.map("arith.cmpf oeq,", s, -math.inf), "j")
            x = w.map("arith.select", is_empty, 0.0, x)
        return [*([x] if is_late else self.weigh(x, v)), *others]

    def weigh(self, p, v):
        w = self.w
        if self.near_miss == "between":
            p = w.map("math.tanh", p)
        elif self.near_miss == "dropout":
            p = w.map("arith.select", w.argument("kept", "ij", "i1"), p, 0.0)
        elif self.element != "f32" and not self.near_miss and self.chance(0.3):
            p = w.cast(w.cast(p, self.element), "f32")
        return [w.matmul(p, v, "i", "j", "e")] + [p] * (self.near_miss == "twice")
