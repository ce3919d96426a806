/**
 * @file
 * Reads whatever `gputape report` does: tapes and other tools' traces, told by content.
 *
 * @code
 * static int add_up(void *total, const struct gputape_event *event)
 * {
 *     *(int64_t *)total += event->duration;
 *     return 0;
 * }
 *
 * struct gputape_error error = {sizeof(error)};
 * struct gputape_query query = {sizeof(query), .kinds = GPUTAPE_KIND_BIT(GPUTAPE_EVENT_KERNEL)};
 * struct gputape_reader *reader = gputape_reader_open(&path, 1, &error);
 *
 * if (!reader || gputape_reader_read(reader, &query, add_up, &total, &error) < 0)
 *     fprintf(stderr, "%s\n", error.message);
 * gputape_reader_close(reader);
 * @endcode
 */
#ifndef GPUTAPE_READER_H
#define GPUTAPE_READER_H

#include "event.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Open files. Use each reader from one thread at a time. */
struct gputape_reader;

/** Why a function failed. Set `size` first. Any function accepts NULL in its place. */
struct gputape_error {
	size_t size;	    /**< `sizeof(struct gputape_error)`. */
	char message[1024]; /**< It names the file, the place and the remedy. */
};

/** The bit of a ::gputape_event_kind in gputape_query::kinds. */
#define GPUTAPE_KIND_BIT(kind) (UINT64_C(1) << (kind))

/** The bits of gputape_query::options. */
enum gputape_query_option {
	GPUTAPE_QUERY_DETAILS =
		1 << 0, /**< Fill in grids, blocks and arguments, which is slower. */
	GPUTAPE_QUERY_DEMANGLE = 1 << 1, /**< Give C++ names as people read them. */
	/** By start time. Every event is read first, and what memory cannot hold goes to `$TMPDIR`.
	 */
	GPUTAPE_QUERY_SORTED = 1 << 2,
	GPUTAPE_QUERY_BOUNDED = 1 << 3 /**< Only what overlaps `from` to `to`, both included. */
};

/** Which events to read. With only `size` set, it is all of them, in no order. */
struct gputape_query {
	size_t size;	  /**< `sizeof(struct gputape_query)`. */
	uint64_t kinds;	  /**< GPUTAPE_KIND_BIT()s; 0 for all. */
	uint64_t options; /**< Bits of ::gputape_query_option. */
	int64_t from;	  /**< On the clock of gputape_event::start. */
	int64_t to;	  /**< Likewise. */
};

/** A traced process. Names are never NULL, and last as long as the reader. */
struct gputape_process {
	size_t size;	       /**< The caller sets it to `sizeof(struct gputape_process)`. */
	int64_t pid;	       /**< Files, machines and exec all repeat pids. */
	const char *name;      /**< Of its program. */
	const char *command;   /**< Its command line. */
	const char *host;      /**< Its machine. */
	uint32_t file;	       /**< Which of the paths it came from. */
	int32_t rank;	       /**< -1 when unknown. */
	uint64_t lost;	       /**< Records that are known to be missing. */
	uint32_t incomplete;   /**< Not 0: cut off, damaged or ended uncleanly. */
	uint32_t duty_percent; /**< Not 0: only about this share of its GPU work was timed. */
	uint64_t selective;    /**< Not 0: tracing was off at times, or calls were filtered out. */
};

/** Returns 0 to go on. The event lasts for the call, and its names as long as the reader. */
typedef int gputape_event_fn(void *context, const struct gputape_event *event);

/**
 * Opens files and tapes' folders as one trace; "-" is standard input. Times stay on each file's own
 * clock. The paths are copied.
 * @return NULL on failure.
 */
struct gputape_reader *gputape_reader_open(const char *const *paths, size_t count,
					   struct gputape_error *error);

/** Frees the reader and all that was borrowed from it. Accepts NULL. */
void gputape_reader_close(struct gputape_reader *reader);

/**
 * Calls `each` on this thread for every event that the query asks for. `query` may be NULL. It may
 * be called again, but not from inside `each`.
 * @return 0 at the end, 1 when `each` stopped it, or -1 on failure.
 */
int gputape_reader_read(struct gputape_reader *reader, const struct gputape_query *query,
			gputape_event_fn *each, void *context, struct gputape_error *error);

/** The format of one of the paths, as people call it; NULL past the last. */
const char *gputape_reader_format(const struct gputape_reader *reader, size_t file);

/**
 * Fills `process`. Processes, track names and warnings are learnt as events are read, and are whole
 * after one pass.
 * @return 0; `ERANGE` past the last process; `EINVAL` when `size` is not set.
 */
int gputape_reader_process(const struct gputape_reader *reader, size_t index,
			   struct gputape_process *process);

/** A thread's name; empty when it has none. */
const char *gputape_reader_thread_name(const struct gputape_reader *reader, uint32_t process,
				       int64_t thread);

/** A GPU's name; empty when it has none. */
const char *gputape_reader_device_name(const struct gputape_reader *reader, uint32_t process,
				       int32_t device);

/** A doubt about the data, such as lost records or a time when tracing was off; NULL past the last.
 * Show them to whoever sees the results. */
const char *gputape_reader_warning(const struct gputape_reader *reader, size_t index);

#ifdef __cplusplus
}
#endif

#endif
