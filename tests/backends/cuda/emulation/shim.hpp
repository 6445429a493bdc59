// Enough of CUDA for g++ to build the kernels' own source. Blocks run one after another. The
// threads of a block are fibers, each of which runs until its next barrier.

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <string>
#include <type_traits>
#include <utility>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() shim::stop_at(__LINE__)

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

// One type for both operands: CUDA's mixed overloads would hide a lost sign.
template <typename T> T min(T a, T b) { return a < b ? a : b; }
template <typename T> T max(T a, T b) { return a < b ? b : a; }

// host_program.py turns each asm statement into a call of the function named after it.
inline unsigned short ptx_cvt_rn_f16_f32(float value) {
    return __builtin_bit_cast(unsigned short, _Float16(value));
}
inline float ptx_cvt_f32_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

namespace shim {

constexpr int RETURNED = -1;

struct Fiber {
    jmp_buf resume;
    int stop;  // The line of the barrier at which it waits, or RETURNED.
    bool exists;
    alignas(16) char stack[32 * 1024];
};

static Fiber fibers[1024];
static jmp_buf scheduler;
static void (*call_kernel)(void**);
static void** arguments;

// ucontext only sets a fiber up: switching with it costs a system call, and with longjmp does not.
[[gnu::noinline]] static void stop_at(int line) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber.stop = line;
    if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

static void live() {
    while (true) {
        call_kernel(arguments);
        stop_at(RETURNED);
    }
}

[[gnu::noinline]] static void run_until_stop(Fiber& fiber) {
    if (_setjmp(scheduler)) return;
    if (fiber.exists) _longjmp(fiber.resume, 1);
    fiber.exists = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack;
    context.uc_stack.ss_size = sizeof fiber.stack;
    makecontext(&context, live, 0);
    setcontext(&context);
}

// Returns whether the threads met at every barrier.
static bool run_block(bool backwards) {
    do {
        for (unsigned turn = 0; turn < blockDim.x; turn++) {
            threadIdx.x = backwards ? blockDim.x - 1 - turn : turn;
            run_until_stop(fibers[threadIdx.x]);
        }
        for (unsigned thread = 0; thread < blockDim.x; thread++) {
            if (fibers[thread].stop == fibers[0].stop) continue;
            for (unsigned each = 0; each < blockDim.x; each++) fibers[each].exists = false;
            return false;
        }
    } while (fibers[0].stop != RETURNED);
    return true;
}

// CuPy compiles with -ftz=true, which flushes denormal floats. x86 can only flush doubles too.
struct DenormalFlush {
#ifdef __x86_64__
    unsigned saved = __builtin_ia32_stmxcsr();
    explicit DenormalFlush(bool on) { __builtin_ia32_ldmxcsr(on ? saved | 0x8040 : saved); }
    ~DenormalFlush() { __builtin_ia32_ldmxcsr(saved); }
#else
    explicit DenormalFlush(bool) {}
#endif
};

template <typename... Parameter, std::size_t... position>
void call(void (*kernel)(Parameter...), void** values, std::index_sequence<position...>) {
    kernel(*static_cast<Parameter*>(values[position])...);
}

template <typename... Parameter>
void call(void (*kernel)(Parameter...), void** values) {
    call(kernel, values, std::index_sequence_for<Parameter...>());
}

// Returns the first block whose threads diverged at a barrier, or -1.
template <auto kernel>
int launch(unsigned blocks, unsigned threads, void** values, bool backwards, bool flush) {
    DenormalFlush flushing(flush);
    call_kernel = [](void** values) { call(kernel, values); };
    arguments = values;
    gridDim.x = blocks;
    blockDim.x = threads;
    for (unsigned turn = 0; turn < blocks; turn++) {
        blockIdx.x = backwards ? blocks - 1 - turn : turn;
        if (!run_block(backwards)) return blockIdx.x;
    }
    return -1;
}

// "value", "input" or "output", then NumPy's code for the type, in which V stands for a struct.
template <typename Parameter>
std::string describe() {
    using Target = std::remove_pointer_t<Parameter>;
    using T = std::remove_const_t<Target>;
    std::string role = !std::is_pointer_v<Parameter> ? "value:"
                       : std::is_const_v<Target>     ? "input:"
                                                     : "output:";
    char kind = std::is_same_v<T, bool>           ? 'b'
                : std::is_unsigned_v<T>           ? 'u'
                : std::is_integral_v<T>           ? 'i'
                : std::is_convertible_v<T, float> ? 'f'
                                                  : 'V';
    return role + kind + std::to_string(sizeof(T)) + " ";
}

template <typename... Parameter>
const char* signature(void (*)(Parameter...)) {
    static const std::string text = (describe<Parameter>() + ...);
    return text.c_str();
}

}  // namespace shim

#define EXPORT_KERNEL(name)                                                              \
    extern "C" const char* signature_of_##name() { return shim::signature(name); }      \
    extern "C" int launch_##name(unsigned blocks, unsigned threads, void** values,       \
                                 bool backwards, bool flush) {                           \
        return shim::launch<name>(blocks, threads, values, backwards, flush);            \
    }
