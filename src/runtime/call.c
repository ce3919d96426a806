/* The hot path of every traced call. gt_call reads the function's route and jumps to the code
 * for it. A timed call sets an open entry in its thread's chunk, runs the hooks and the real
 * function, writes its record and clears the entry.
 *
 * It touches only the calling thread's state and the site, which is read-only here, so it takes
 * no lock. A struct gt_call lives on the stack for the length of its call. Signals are deferred
 * except in the real function, during which anything may happen: a nested call, a new chunk, or
 * a fork. */
#include "runtime/call.h"

#include "base/varint.h"
#include "runtime/control/control.h"
#include "runtime/control/switch.h"
#include "runtime/process.h"
#include "runtime/site.h"
#include "runtime/status/state.h"
#include "stream/event.h"

#include <errno.h>

#define STRING_LIMIT 4096

static inline __attribute__((always_inline)) void invoke(struct gt_call *call)
{
	const struct gt_function *function = call->function;

	if (GT_LIKELY(function->status < 0)) {
		call->result = gt_call_real(function, call->real, call->args);
		call->status = function->status == GT_STATUS_RETURNED ? (int32_t)call->result : 0;
		return;
	}
	/* A program may pass no place for the status; the tape still gets it. */
	uint64_t *word = &call->args[function->status], given = *word;
	int32_t own = 0;

	if (!given)
		*word = (uint64_t)&own;
	call->result = gt_call_real(function, call->real, call->args);
	call->status = *(int32_t *)*word;
	*word = given;
}

static inline __attribute__((always_inline)) void invoke_after_hooks(struct gt_call *call)
{
	errno = call->program_errno;
	invoke(call);
	call->program_errno = errno;
	/* In the child of a fork made during the call, the call is the parent's. */
	call->switched_off |= call->correlation && !call->thread->id;
}

void gt_call_pass(struct gt_call *call)
{
	if (*call->next_hook)
		(*call->next_hook++)(call);
	else
		invoke_after_hooks(call);
}

static inline __attribute__((always_inline)) void run(struct gt_call *call)
{
	if (GT_LIKELY(!*call->next_hook)) {
		invoke(call);
		return;
	}
	call->program_errno = errno;
	gt_call_pass(call);
	errno = call->program_errno;
}

/* A text that a ring has no room for among its strings goes into the record's tail. */
static __attribute__((noinline)) uint64_t store_text(const struct gt_call *call,
						     const struct gt_param *param, const char *text,
						     struct gt_buffer *tail)
{
	struct gt_tape_writer *writer = call->thread->calls.writer;
	size_t size = strnlen(text, STRING_LIMIT);

	if (!size || !gt_tape_writer_has_many_strings(writer))
		return gt_tape_writer_string(writer, text, size);
	uint64_t key = gt_tape_writer_string(writer, param->name, strlen(param->name));
	int saved_errno = errno;

	gt_buffer_varint(tail, key * 8 + GT_TAIL_INLINE_TEXT);
	gt_buffer_varint(tail, size);
	gt_buffer_append(tail, text, size);
	errno = saved_errno;
	return 0;
}

static inline __attribute__((always_inline)) uint64_t
output_at(const struct gt_call *call, const struct gt_param *param, uint64_t word)
{
	return word && !call->status ? gt_output_of(param, (const char *)word) : 0;
}

static uint64_t decode(const struct gt_call *call, const struct gt_param *param, uint64_t word,
		       struct gt_buffer *tail)
{
	const char *text = (const char *)word;
	float single;

	if (param->output_size)
		word = output_at(call, param, word);
	if (param->type == GT_PARAM_STRING && text)
		return store_text(call, param, text, tail);
	if (param->type != GT_PARAM_FLOAT)
		return word;
	memcpy(&single, &word, sizeof(single));
	return gt_word_of(&(double){single}, sizeof(double));
}

static void name_status(const struct gt_call *call)
{
	const struct gt_enumeration *statuses = call->function->api->statuses;
	struct gt_thread *thread = call->thread;

	/* A program that polls fails in the same way many times. */
	if (thread->named_statuses == statuses && thread->named_status == call->status)
		return;
	const char *name = gt_enumerator_name(statuses, call->status);

	thread->named_statuses = statuses;
	thread->named_status = call->status;
	if (gt_own_state)
		gt_state_note_failure(call, name);
	if (name)
		gt_tape_writer_value_name(call->thread->calls.writer, statuses->name, call->status,
					  name);
}

/* Commits a copy of the reserved record, which may not have room for its tail where it is. */
static __attribute__((noinline)) void
commit_with_tail(struct gt_channel *channel, const struct gt_record *record, struct gt_buffer *tail)
{
	uint64_t fields[GT_RECORD_FIELD_LIMIT];
	int saved_errno = errno;

	memcpy(fields, record->fields, record->head.field_count * sizeof(*fields));
	/* A channel that discards has counted the record as lost already. */
	if (!channel->counts)
		gt_channel_commit(channel, gt_record_size(record->head.field_count, 0));
	else if (tail->failed)
		gt_process_lose(1);
	else
		gt_channel_write(channel, record->head, record->start, record->end, fields,
				 tail->data, tail->size);
	gt_buffer_finish(tail);
	errno = saved_errno;
}

/* Decodes the parameters in `rest`, which begins with a text or a float. */
static __attribute__((noinline)) void decode_and_commit(const struct gt_call *call,
							struct gt_record *record, uint64_t *field,
							uint32_t rest)
{
	struct gt_channel *channel = &call->thread->calls;
	struct gt_buffer tail = {0};

	for (; rest; rest &= rest - 1) {
		int i = __builtin_ctz(rest);

		field[i] = decode(call, &call->function->params[i], field[i], &tail);
	}
	if (tail.data || tail.failed)
		commit_with_tail(channel, record, &tail);
	else
		gt_channel_commit(channel, gt_record_size(record->head.field_count, 0));
}

static inline __attribute__((always_inline)) void
write_record(const struct gt_call *call, const struct gt_site *site, int64_t end)
{
	struct gt_record_head head = site->head;
	const struct gt_function *function = call->function;
	struct gt_channel *channel = &call->thread->calls;
	size_t size = gt_record_size(head.field_count, 0), count = function->param_count;
	struct gt_record *record = gt_channel_reserve(channel, size);
	const uint64_t *args = call->args;
	uint64_t *field = record->fields;

	*record = (struct gt_record){head, call->start, end};
	*field++ = call->status;
	if (function->flags & GT_EVENT_LAUNCHES)
		*field++ = call->correlation;
	for (size_t i = 0; i < count; i++) {
		field[i] = args[i];
		/* A few words: quicker than the call to memcpy that the compiler would make. */
		__asm__("" ::: "memory");
	}
	if (function->result_type >= 0)
		field[count++] = call->result;
	/* Only a call with hooks has extras. */
	for (size_t i = 0;
	     GT_UNLIKELY(*site->hooks) && field + count + i < record->fields + head.field_count;
	     i++)
		field[count + i] = call->extras[i];
	if (GT_UNLIKELY(call->status))
		name_status(call);
	for (uint32_t rest = function->decoded_params; rest; rest &= rest - 1) {
		size_t i = (size_t)__builtin_ctz(rest);
		const struct gt_param *param = &function->params[i];

		if (GT_UNLIKELY(param->type == GT_PARAM_STRING || param->type == GT_PARAM_FLOAT)) {
			decode_and_commit(call, record, field, rest);
			return;
		}
		field[i] = output_at(call, param, field[i]);
	}
	gt_channel_commit(channel, size);
	gt_channel_prefetch(record, size);
}

static inline __attribute__((always_inline)) uint64_t run_timed(struct gt_call *call,
								struct gt_site *site)
{
	struct gt_thread *thread = call->thread;

	/* A handler forked after gt_call had looked, and the call is the parent's. */
	if (GT_UNLIKELY(!thread->calls.chunk)) {
		invoke(call);
		return call->result;
	}
	struct gt_call *outer = thread->call;
	uint32_t depth = thread->depth++;
	size_t slot = GT_MIN(depth, GT_CHUNK_OPEN_CALLS - 1);
	struct gt_open_call *open = &thread->calls.chunk->calls[slot];

	call->outer = outer;
	thread->call = call;
	call->correlation = ++thread->last_correlation;
	gt_fence(memory_order_release); /* The entry is seen to close before it is filled again. */
	open->type = site->head.type;
	call->start = gt_clock_now(&thread->clock);
	atomic_store_explicit(&open->start, call->start, memory_order_release);
	run(call);
	int64_t end = call->end && !site->hooks[1] ? call->end : gt_clock_now(&thread->clock);

	/* In the child of a fork made during the call, the call is the parent's. */
	if (GT_UNLIKELY(!thread->depth)) {
		thread->call = NULL;
		return call->result;
	}
	write_record(call, site, end);
	atomic_store_explicit(&thread->calls.chunk->calls[slot].start, 0, memory_order_release);
	thread->call = outer;
	thread->depth = depth;
	return call->result;
}

/* A trivial query that fails is worth a record, which has no duration. */
static inline __attribute__((always_inline)) uint64_t count_call(struct gt_call *call,
								 struct gt_site *site)
{
	struct gt_thread *thread = call->thread;

	if (GT_LIKELY(!call->status || call->status == call->function->api->status_not_ready)) {
		gt_channel_count(&thread->calls, site->counter);
	} else if (thread->calls.chunk) {
		call->start = gt_clock_now(&thread->clock);
		write_record(call, site, call->start);
	}
	return call->result;
}

static inline __attribute__((always_inline)) uint64_t run_counted(struct gt_call *call,
								  struct gt_site *site)
{
	run(call);
	return count_call(call, site);
}

static uint64_t run_hook_only(const struct gt_function *function, void *real, uint64_t *args)
{
	gt_hook_fn *hooks[2] = {
		gt_hook_find(function->api->backend->trace_hooks, function->family)};
	struct gt_call call = {.function = function,
			       .args = args,
			       .thread = &gt_this_thread,
			       .next_hook = hooks,
			       .real = real};
	GT_DEFER_SIGNALS;

	run(&call);
	return call.result;
}

static __attribute__((noinline)) uint64_t run_untraced(const struct gt_function *function,
						       void *real, uint64_t *args)
{
	if (real && gt_this_thread.faulted)
		gt_process_lose(1);
	else if (real && gt_this_thread.unobserved && function->api->backend->hooks_see_all)
		return run_hook_only(function, real, args);
	if (real)
		return function->invoke(real, args);
	if (function->status >= 0 && args[function->status])
		*(int32_t *)args[function->status] = (int32_t)function->api->status_no_library;
	return function->status == GT_STATUS_RETURNED ? function->api->status_no_library : 0;
}

void gt_call_run_traced(struct gt_call *call, struct gt_site *site)
{
	if (site->counter)
		run_counted(call, site);
	else
		run_timed(call, site);
}

void gt_call_run_muted(struct gt_call *call)
{
	struct gt_thread *thread = call->thread;
	struct gt_call *outer = thread->call;

	call->outer = outer;
	thread->call = call;
	call->correlation = ++thread->last_correlation;
	if (*call->next_hook || !call->switched_off)
		call->start = gt_clock_now(&thread->clock);
	run(call);
	thread->call = outer;
}

static __attribute__((noinline)) uint64_t call_timed(const struct gt_function *function,
						     struct gt_site *site, uint64_t *args)
{
	GT_DEFER_SIGNALS;
	struct gt_call call = gt_call_of(function, site, args);

	return run_timed(&call, site);
}

static __attribute__((noinline)) uint64_t call_counted(const struct gt_function *function,
						       struct gt_site *site, uint64_t *args)
{
	struct gt_call call = gt_call_of(function, site, args);
	GT_DEFER_SIGNALS;

	return run_counted(&call, site);
}

uint64_t gt_query_failed(const struct gt_function *function, struct gt_site *site, uint64_t *args,
			 uint64_t result)
{
	struct gt_call call = gt_call_of(function, site, args);
	GT_DEFER_SIGNALS;

	call.result = result;
	call.status = (int32_t)result;
	return count_call(&call, site);
}

static __attribute__((noinline)) uint64_t call_muted(const struct gt_function *function,
						     struct gt_site *site, uint64_t *args)
{
	struct gt_call call = gt_call_of(function, site, args);
	GT_DEFER_SIGNALS;

	/* The switch may have moved since the route was read. */
	call.switched_off = !site->filtered_out || !gt_tracing_on();
	gt_call_run_muted(&call);
	return call.result;
}

static __attribute__((noinline)) uint64_t call_unprepared(const struct gt_function *function,
							  struct gt_site *site, uint64_t *args)
{
	GT_IN_DRIVER;

	if (!gt_site_prepare(function, site))
		return run_untraced(function, site->real, args);
	return gt_call(function, site, args);
}

/* Only jumps, so that a call while tracing is off pays for no stack frame. */
uint64_t gt_call(const struct gt_function *function, struct gt_site *site, uint64_t *args)
{
	uint8_t route = atomic_load_explicit(&site->route, memory_order_acquire);

	if (GT_UNLIKELY(!gt_this_thread.calls.chunk || gt_this_thread.unobserved))
		return call_unprepared(function, site, args);
	if (GT_LIKELY(route == GT_ROUTE_TRACED))
		return site->counter ? call_counted(function, site, args)
				     : call_timed(function, site, args);
	if (route == GT_ROUTE_DIRECT)
		return function->invoke(atomic_load_explicit(&site->real, memory_order_relaxed),
					args);
	if (route == GT_ROUTE_MUTED)
		return call_muted(function, site, args);
	return route ? gt_control_watch(function, site, args)
		     : call_unprepared(function, site, args);
}

uint64_t gt_call_word(const struct gt_call *call, const char *name)
{
	for (size_t i = 0; i < call->function->param_count; i++)
		if (strcmp(call->function->params[i].name, name) == 0)
			return call->args[i];
	return 0;
}
