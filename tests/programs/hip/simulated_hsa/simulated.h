/* A test double for AMD's HSA runtime and the GPU beneath it. Preloaded under the real HIP library,
 * it runs a host twin of each kernel, late and on another thread, in memory that the host cannot
 * read. As on a real GPU, a stray address ends the process.
 *
 * SIMULATED_HSA_GPUS=N       the number of GPUs, 1 by default
 * SIMULATED_HSA_DELAY_US=N   how long work waits before it runs, 200 by default
 * SIMULATED_HSA_LOG=FILE     appends each dispatch of a test's kernel, with its argument bytes */
#ifndef SIMULATED_HSA_H
#define SIMULATED_HSA_H

#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>

#define SIM_CPU 1 /* An agent's handle; the GPUs follow. */

/* Stores an attribute at its exact width. */
#define SIM_ANSWER(place, type, ...)                                                               \
	(memcpy(place, &(type){__VA_ARGS__}, sizeof(type)), HSA_STATUS_SUCCESS)

/* Defines a function that has nothing to do here. */
#define SIM_ACCEPT(name, ...)                                                                      \
	hsa_status_t name(__VA_ARGS__)                                                             \
	{                                                                                          \
		return HSA_STATUS_SUCCESS;                                                         \
	}

_Noreturn void sim_abort(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* A second name for a function: memory orders are all the strongest here. */
#define SIM_ALIAS(name, target) extern __typeof__(target)(name) __attribute__((alias(#target)))

long sim_setting(const char *name, long otherwise);
uint64_t sim_clock(void);
void sim_delay(void);
void sim_spawn(void *(*run)(void *), void *argument);

/* Where the simulator keeps what the GPU sees at an address. It faults outside mapped memory. */
void *sim_reach(uint64_t address, uint64_t size);
uint64_t sim_device_allocate(size_t size);

static inline amd_signal_t *sim_signal(hsa_signal_t signal)
{
	return (amd_signal_t *)signal.handle;
}

/* Returns once the signal's masked value meets the condition. Accepts no signal. */
void sim_signal_await(hsa_signal_t signal, hsa_signal_condition_t condition, int64_t value,
		      int64_t mask);
/* Ends some work that began at `start`. Accepts no signal. */
void sim_signal_complete(hsa_signal_t signal, uint64_t start);

struct sim_symbol {
	struct sim_executable *executable;
	char *name;
	uint64_t address, size;
	bool is_kernel;
	struct sim_symbol *next;
};

/* These two return NULL when there is none. */
const struct sim_symbol *sim_kernel_at(uint64_t address);
const struct sim_symbol *sim_symbol_named(const struct sim_executable *executable,
					  const char *name);

struct sim_dispatch {
	const struct sim_executable *executable;
	uint64_t grid[3]; /* In work-items. */
	const void *arguments;
};

struct sim_twin {
	const char *kernel;
	size_t logged_bytes; /* Of its arguments; 0 leaves it out of the log. */
	void (*run)(const struct sim_dispatch *dispatch);
	struct sim_twin *next;
};

void sim_twin_add(struct sim_twin *twin);
void sim_twin_run(const hsa_kernel_dispatch_packet_t *packet);

#define SIM_TWIN(kernel, logged_bytes, function)                                                   \
	__attribute__((constructor)) static void add_##function(void)                              \
	{                                                                                          \
		static struct sim_twin twin = {kernel, logged_bytes, function, NULL};              \
		sim_twin_add(&twin);                                                               \
	}

/* `count` items at a GPU's address. */
#define SIM_ARRAY(type, address, count) ((type *)sim_reach(address, (count) * sizeof(type)))

/* The address of a __device__ variable in the kernel's own code object. */
uint64_t sim_variable(const struct sim_dispatch *dispatch, const char *name);

#endif
