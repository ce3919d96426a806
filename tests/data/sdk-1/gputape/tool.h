/**
 * @file
 * Tools: shared libraries that `gputape trace --tool LIBRARY` loads into the traced program.
 *
 * @code
 * static void on_exit_of(void *context, const struct gputape_call *call, uint64_t *scratch)
 * {
 *     if (call->failed)
 *         fprintf(stderr, "%s: %s\n", call->name, gputape_call_status_name(call));
 * }
 *
 * int gputape_tool_start(struct gputape_tool *tool)
 * {
 *     struct gputape_callbacks callbacks = {sizeof(callbacks), .call_exit = on_exit_of};
 *
 *     return gputape_tool_subscribe(tool, &callbacks);
 * }
 * @endcode
 */
#ifndef GPUTAPE_TOOL_H
#define GPUTAPE_TOOL_H

#include "event.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A loaded tool. It lasts as long as the process. */
struct gputape_tool;

/** A call in progress. It lasts for the callback; its names last as long as the process. */
struct gputape_call {
	size_t size;	      /**< Of this structure. */
	const void *internal; /**< The library's own. */
	const char *api;      /**< "cuda", "hip", "hsa" or "opencl". */
	const char *name;     /**< Of the function. */
	int64_t thread;	      /**< The operating system's number. */
	/** Shared with the GPU work that it causes, in events and in the tape. Unique in the
	 * process; 0 for a trivial query, which the tape only counts. */
	uint64_t correlation;
	uint32_t flags;		 /**< ::GPUTAPE_LAUNCHES, ::GPUTAPE_WAITS and ::GPUTAPE_GRAPH. */
	uint32_t argument_count; /**< For gputape_call_argument(). */
	uint32_t returned;	 /**< Not 0 at the exit, when the members below are set. */
	uint32_t failed;	 /**< Not 0 when the status is an error; "not ready" is none. */
	int64_t status;		 /**< 0 is success. */
	uint64_t result;	 /**< The bits of what the function returned. */
};

/** What a measurement is. */
enum gputape_measurement_kind {
	GPUTAPE_MEASURED_COUNTER = 0, /**< The hardware counter `name` had `value` in a launch. */
	GPUTAPE_MEASURED_SAMPLES = 1  /**< `value` samples fell on `offset`, stalled for `name`. */
};

/** A result of `--counters` or `--pc-sampling`. Names are never NULL. */
struct gputape_measurement {
	size_t size;	      /**< Of this structure. */
	uint32_t kind;	      /**< A ::gputape_measurement_kind. */
	int32_t device;	      /**< From 0. */
	uint64_t correlation; /**< Of the launch; 0 for a sum over several. */
	const char *kernel;   /**< It may be mangled: see gputape_demangle(). */
	const char *name;     /**< The counter, or the reason for the stall. */
	const char *unit;     /**< Such as "bytes" or "%". */
	double value;	      /**< See ::gputape_measurement_kind. */
	uint64_t offset;      /**< Of the instruction, from the start of its function. */
	const char *file;     /**< Its source file; empty when the code does not say. */
	uint64_t line;	      /**< Its line there. */
};

/**
 * What a tool wants to hear of. Set `size`, and leave the rest zeroed where it is not wanted.
 * A tool hears of what the tape keeps: of nothing while tracing is off, and of no call that is
 * filtered out. GPU calls that a callback makes itself pass untraced.
 */
struct gputape_callbacks {
	size_t size;   /**< `sizeof(struct gputape_callbacks)`. */
	void *context; /**< The first argument of every callback. */

	/** Asked once about each function: return 0 to get no callbacks for it, at no cost. It
	 * must not start or stop tracing. */
	int (*wants_call)(void *context, const char *api, const char *name);
	/** Before a call, on the program's thread, so on several threads at once. `scratch` starts
	 * as 0, and is this tool's own until the call's exit. */
	void (*call_entry)(void *context, const struct gputape_call *call, uint64_t *scratch);
	/** After it. Exits are in the reverse order of the tools. */
	void (*call_exit)(void *context, const struct gputape_call *call, uint64_t *scratch);

	/** Kernels, copies, fills and markers that have ended, in no order. Batches of both sorts
	 * come one at a time, as a rule on a thread of gputape's, and last for the callback. */
	void (*events)(void *context, const struct gputape_event *const *events, size_t count);
	/** Counters and samples. */
	void (*measurements)(void *context, const struct gputape_measurement *const *measurements,
			     size_t count);

	/** Once, after the last batch, when the process ends by `exit` or `_exit`. `lost` records
	 * were dropped because the tools fell behind. A thread that is still running may be inside
	 * a call's callback, so do not free what those use. */
	void (*finish)(void *context, uint64_t lost);
};

/**
 * The one function that a tool defines. It is called in each process before its first GPU call or
 * marker, and again in a forked child that makes one.
 * @return 0, or anything else to be left out with a warning.
 */
__attribute__((visibility("default"))) int gputape_tool_start(struct gputape_tool *tool);

/**
 * Sets the tool's callbacks, which are copied. Call it from gputape_tool_start().
 * @return 0; `EINVAL` when `size` is not set; `E2BIG` when a member is set that this gputape does
 * not know; `EBUSY` once the tool has started.
 */
int gputape_tool_subscribe(struct gputape_tool *tool, const struct gputape_callbacks *callbacks);

/**
 * Fills `argument`, whose `size` the caller has set. At the exit of a successful call, a pointer
 * to one number or handle gives what was stored there.
 * @return 0; `ERANGE` past the last argument; `EINVAL` when `size` is not set.
 */
int gputape_call_argument(const struct gputape_call *call, uint32_t index,
			  struct gputape_argument *argument);

/**
 * Writes "name(a=1, b=0x10)" as `--print` shows it, cut to fit `size` bytes with a NUL.
 * @return The length that the whole text has.
 */
size_t gputape_call_format(const struct gputape_call *call, char *text, size_t size);

/** The name of the call's status, such as "CL_INVALID_VALUE"; "unknown" when it has none. */
const char *gputape_call_status_name(const struct gputape_call *call);

#ifdef __cplusplus
}
#endif

#endif
