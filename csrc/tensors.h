// The one place where torch tensors become pointers. The module is not linked to libtorch, so it
// asks through Python, and one binary serves every version of torch.
#pragma once

#include <pybind11/pybind11.h>

#include <span>
#include <string>
#include <vector>

#include "core/memory.h"
#include "kernels.h"

namespace railkern {

namespace py = pybind11;

// Looked up once. They are never released, as they would be after the interpreter has gone.
struct Torch {
  static py::handle name(const char* text) { return PyUnicode_InternFromString(text); }
  static py::handle member(const char* text) {
    return py::object(py::module_::import("torch").attr(text)).release();
  }

  const py::handle shape = name("shape"), dtype = name("dtype"), is_cpu = name("is_cpu"),
                   numel = name("numel"), data_ptr = name("data_ptr"),
                   contiguous = name("contiguous"), is_neg = name("is_neg"),
                   resolve_neg = name("resolve_neg"), resolve_conj = name("resolve_conj");
  const py::handle float32 = member("float32"), float64 = member("float64"),
                   complex64 = member("complex64"), complex128 = member("complex128"),
                   int64 = member("int64"), get_num_threads = member("get_num_threads");
};
inline const Torch* torch = nullptr;

// A tensor seen as a batch of items with `Axes` axes.
template <int Axes>
struct Shape {
  explicit Shape(py::handle tensor) {
    const py::tuple sizes = tensor.attr(torch->shape);
    const Index leading = Index(sizes.size()) - Axes;
    if (leading < 0) {
      throw py::value_error(py::str("expected {} axes or more, got {}").format(Axes, sizes));
    }
    for (Index i = 0; i < leading + Axes; ++i) {
      const Index size = sizes[i].cast<Index>();
      if (i < leading) batch *= size;
      if (i >= leading) item[i - leading] = size;
    }
  }

  Index batch = 1, item[Axes];
};

// Checks the tensors of one call, and keeps contiguous copies alive where they are needed.
class Tensors {
 public:
  Tensors() { kept_.reserve(32); }

  template <class T>
  Batched<T> batched(py::handle tensor, Index batch, Index size) {
    if (tensor.is_none()) return {};
    return {pointer<T>(tensor, dtype_of<std::remove_const_t<T>>(), batch * size), size, size};
  }

  template <class T>
  Batched<T> shared(py::handle tensor, Index size) {
    return {pointer<T>(tensor, dtype_of<std::remove_const_t<T>>(), size), size, 0};
  }

  template <class T>
  T* real(py::handle tensor, Index count) {
    return shared<T>(tensor, count).data;
  }

  template <class T>
  T* complex(py::handle tensor, Index count) {
    kept_.push_back(call(tensor, torch->resolve_conj));
    return pointer<T>(kept_.back(), sizeof(T) == 4 ? torch->complex64 : torch->complex128, count);
  }

 private:
  template <class T>
  static py::handle dtype_of() {
    return std::is_integral_v<T> ? torch->int64 : sizeof(T) == 4 ? torch->float32 : torch->float64;
  }

  static py::object call(py::handle tensor, py::handle method) {
    PyObject* result = PyObject_CallMethodNoArgs(tensor.ptr(), method.ptr());
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  template <class T>
  T* pointer(py::handle tensor, py::handle dtype, Index count) {
    if (tensor.is_none()) throw py::value_error("expected a tensor, got None");
    if (!py::getattr(tensor, torch->dtype).is(dtype) || !py::bool_(tensor.attr(torch->is_cpu)) ||
        call(tensor, torch->numel).cast<Index>() != count) {
      throw py::value_error(py::str("expected a {} CPU tensor of {} elements, got {} of {} on {}")
                                .format(dtype, count, tensor.attr("dtype"), tensor.attr("shape"),
                                        tensor.attr("device")));
    }
    py::object dense = call(tensor, torch->contiguous);
    if (!std::is_const_v<T> && !dense.is(tensor))
      throw py::value_error("an output must be contiguous");
    if (std::is_const_v<T> && py::bool_(call(dense, torch->is_neg)))
      dense = call(dense, torch->resolve_neg);
    const auto address = call(dense, torch->data_ptr).cast<std::uintptr_t>();
    if (count && !address) throw py::value_error("got a tensor whose storage has been freed");
    if (!std::is_const_v<T>) advise_huge_pages(reinterpret_cast<void*>(address), count * sizeof(T));
    kept_.push_back(std::move(dense));
    return reinterpret_cast<T*>(address);
  }

  std::vector<py::object> kept_;
};

template <class T>
Signals<T> signals(Tensors& tensors, py::handle x) {
  constexpr Index kLongestRow = Index{1} << 30;
  const Shape<1> shape(x);
  const Index length = shape.item[0];
  if (length < 1 || length > kLongestRow) {
    throw py::value_error(py::str("rows must have 1 to 2**30 samples, got {}").format(length));
  }
  return {tensors.real<const T>(x, shape.batch * length), shape.batch, length};
}

// Each episode's `count` rows of a bank that has `size`.
inline Batched<const std::int64_t> bank_rows(Tensors& tensors, py::handle rows, Index episodes,
                                             Index count, Index size) {
  const auto found = tensors.batched<const std::int64_t>(rows, episodes, count);
  for (const auto row : std::span(found.data, episodes * count)) {
    if (row >= 0 && row < size) continue;
    throw py::index_error(py::str("the bank has rows 0 to {}, got {}").format(size - 1, row));
  }
  return found;
}

// Calls body(T{}, tensors) with T the scalar type of `tensor`.
template <class Body>
void with_scalar_type(py::handle tensor, Body body) {
  Tensors tensors;
  if (py::getattr(tensor, torch->dtype).is(torch->float64)) return body(double{}, tensors);
  body(float{}, tensors);
}

// Calls kernel(args..., threads) without the GIL. A new Python thread ignores torch's OpenMP
// setting, so the count is passed in.
template <class Kernel, class... Args>
void launch(Kernel kernel, const Args&... args) {
  const int threads = py::cast<int>(torch->get_num_threads());
  const py::gil_scoped_release unlocked;
  kernel(args..., threads);
}

}  // namespace railkern
