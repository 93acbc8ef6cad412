// Turns a kernel's C++ signature into something that can be launched from an array of arguments.
#pragma once

#include <type_traits>
#include <utility>

#include "cpu_device.h"

namespace cpu {

template <class T>
constexpr char kind_of = std::is_pointer_v<T>          ? 'P'
                         : std::is_floating_point_v<T> ? 'f'
                         : std::is_signed_v<T>         ? 'i'
                         : std::is_unsigned_v<T>       ? 'u'
                                                       : 'V';

template <class Indices, class... P>
struct Signature;

template <size_t... I, class... P>
struct Signature<std::index_sequence<I...>, P...> {
    static constexpr Parameter parameters[] = {{kind_of<P>, sizeof(P), alignof(P)}..., {}};

    // Unchecked because the arguments lie in host memory.
    __attribute__((no_sanitize_address)) static void invoke(void (*kernel)(), void** arguments) {
        reinterpret_cast<void (*)(P...)>(kernel)(*static_cast<P*>(arguments[I])...);
    }
};

template <class... P>
Entry describe(const char* name, void (*kernel)(P...)) {
    using Call = Signature<std::index_sequence_for<P...>, P...>;
    return {name, reinterpret_cast<void (*)()>(kernel), Call::invoke, sizeof...(P), Call::parameters};
}

inline Status last_launch_status = success;

// `kernel<<<grid, block>>>(arguments)` is rewritten to `kernel << Chevrons(grid, block)(arguments)`.
struct Chevrons {
    dim3 grid, block;

    Chevrons(dim3 grid, dim3 block, size_t = 0, void* = nullptr) : grid(grid), block(block) {}

    template <class Start>
    struct Bound {
        Start start;

        template <class... P>
        friend void operator<<(void (*kernel)(P...), Bound bound) {
            bound.start(kernel);
        }
    };

    template <class... Given>
    auto operator()(Given... given) const {
        auto start = [*this, given...](auto kernel) { launch(kernel, given...); };
        return Bound<decltype(start)>{start};
    }

    template <class... P>
    void launch(void (*kernel)(P...), std::remove_const_t<P>... values) const {
        void* arguments[] = {const_cast<void*>(static_cast<const void*>(&values))..., nullptr};
        const Entry entry = describe("the kernel", kernel);
        if (const Status status = cpu_launch(&entry, &grid, &block, arguments)) last_launch_status = status;
    }
};

}  // namespace cpu
