// Boost.Compute's algorithms behind a C interface, for with_boost.py. `make compare` builds this as a library.
// Each function takes a queue, a count of elements, and buffers.

#include <boost/compute.hpp>

namespace bc = boost::compute;
using bc::lambda::_1;
using bc::lambda::_2;

namespace {

template <class T> struct Span {
    Span(cl_mem memory, size_t count)
        : buffer(memory), begin(bc::make_buffer_iterator<T>(buffer, 0)), end(begin + count) {}

    bc::buffer buffer;
    bc::buffer_iterator<T> begin, end;
};

}  // namespace

extern "C" {

void boost_saxpy(cl_command_queue handle, size_t n, cl_mem x_memory, cl_mem y_memory, cl_mem z_memory, float a) {
    bc::command_queue queue(handle);
    Span<float> x(x_memory, n), y(y_memory, n), z(z_memory, n);
    bc::transform(x.begin, x.end, y.begin, z.begin, a * _1 + _2, queue);
}

float boost_dot(cl_command_queue handle, size_t n, cl_mem x_memory, cl_mem y_memory) {
    bc::command_queue queue(handle);
    Span<float> x(x_memory, n), y(y_memory, n);
    return bc::inner_product(x.begin, x.end, y.begin, 0.0f, queue);
}

size_t boost_argmax(cl_command_queue handle, size_t n, cl_mem x_memory) {
    bc::command_queue queue(handle);
    Span<float> x(x_memory, n);
    return bc::max_element(x.begin, x.end, queue) - x.begin;
}

void boost_prefix_sum(cl_command_queue handle, size_t n, cl_mem x_memory, cl_mem sums_memory) {
    bc::command_queue queue(handle);
    Span<unsigned> x(x_memory, n), sums(sums_memory, n);
    bc::inclusive_scan(x.begin, x.end, sums.begin, queue);
}

size_t boost_select(cl_command_queue handle, size_t n, cl_mem x_memory, cl_mem kept_memory) {
    bc::command_queue queue(handle);
    Span<float> x(x_memory, n), kept(kept_memory, n);
    return bc::copy_if(x.begin, x.end, kept.begin, _1 > 0.5f, queue) - kept.begin;
}

void boost_sort_keys(cl_command_queue handle, size_t n, cl_mem x_memory, cl_mem sorted_memory) {
    bc::command_queue queue(handle);
    Span<unsigned> x(x_memory, n), sorted(sorted_memory, n);
    bc::copy(x.begin, x.end, sorted.begin, queue);
    bc::sort(sorted.begin, sorted.end, queue);
}
}
