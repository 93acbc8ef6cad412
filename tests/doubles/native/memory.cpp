// Checks every access that device code makes. g++'s sanitizers insert the calls; the handlers are these.
#include "memory.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

#include <map>

#include "cpu_device.h"

namespace cpu {

bool in_device_code = false;

namespace {

struct Region {
    uintptr_t start = 0;
    size_t size = 0;

    bool holds(const void* address, size_t bytes) const {
        const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - start;
        return offset < size && bytes <= size - offset;
    }
};

Region stacks, shared_memory, library;
std::map<uintptr_t, size_t> buffers;

int find_segments(dl_phdr_info* object, size_t, void* code) {
    Region image = {object->dlpi_addr, 0}, thread_locals;
    for (int i = 0; i < object->dlpi_phnum; ++i) {
        const auto& segment = object->dlpi_phdr[i];
        if (segment.p_type == PT_LOAD) image.size = segment.p_vaddr + segment.p_memsz;
        if (segment.p_type == PT_TLS)
            thread_locals = {reinterpret_cast<uintptr_t>(object->dlpi_tls_data), segment.p_memsz};
    }
    if (!image.holds(code, 1)) return 0;
    library = image;
    shared_memory = thread_locals;
    return 1;
}

void check_buffer_access(const void* start, size_t size, const char* verb) {
    const Region built_ins = {reinterpret_cast<uintptr_t>(&position), sizeof position};
    if (built_ins.holds(start, size) || library.holds(start, size)) return;
    const uintptr_t address = reinterpret_cast<uintptr_t>(start);
    auto before = buffers.upper_bound(address);
    if (before != buffers.begin()) {
        --before;
        if (Region{before->first, before->second}.holds(start, size)) return;
        if (address - before->first < 2 * before->second + 256) {
            fault("out of bounds: %s %zu bytes at offset %zu of a buffer of %zu", verb, size,
                  address - before->first, before->second);
        }
    }
    fault("out of bounds: %s %zu bytes at %p, which is in no buffer", verb, size, start);
}

inline void check(const void* start, size_t size, const char* verb) {
    if (stacks.holds(start, size) || shared_memory.holds(start, size) || !in_device_code) return;
    check_buffer_access(start, size, verb);
}

struct SourceLocation {
    const char* file;
    unsigned line, column;
};

}  // namespace

void enter_library(const void* code) {
    // Thread-local storage is allocated on first use, and looking a variable up counts as a use.
    Dl_info info;
    dladdr(code, &info);
    void* handle = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    dlsym(handle, "cpu_shared_anchor");
    dlclose(handle);
    dl_iterate_phdr(find_segments, const_cast<void*>(code));
}

void poison_shared_memory() {
    memset(reinterpret_cast<void*>(shared_memory.start), 0xff, shared_memory.size);
}
void allow_stacks(const void* start, size_t size) { stacks = {reinterpret_cast<uintptr_t>(start), size}; }
void check_access(const void* start, size_t size, const char* verb) { check(start, size, verb); }

extern "C" {

void cpu_allow(const void* start, size_t size) { buffers[reinterpret_cast<uintptr_t>(start)] = size; }
void cpu_forbid(const void* start) { buffers.erase(reinterpret_cast<uintptr_t>(start)); }

#define ACCESS_HOOKS(size)                                                        \
    void __asan_load##size##_noabort(void* start) { check(start, size, "read"); } \
    void __asan_store##size##_noabort(void* start) { check(start, size, "wrote"); }
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
void __asan_loadN_noabort(void* start, size_t size) { check(start, size, "read"); }
void __asan_storeN_noabort(void* start, size_t size) { check(start, size, "wrote"); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}

void __ubsan_handle_type_mismatch_v1(const SourceLocation* where, void* address) {
    if (in_device_code)
        fault("misaligned access to %p at %s:%u", address, basename(where->file), where->line);
}

void __ubsan_handle_out_of_bounds(const SourceLocation* where, long index) {
    if (in_device_code)
        fault("out of bounds: array index %ld at %s:%u", index, basename(where->file), where->line);
}

}  // extern "C"
}  // namespace cpu
