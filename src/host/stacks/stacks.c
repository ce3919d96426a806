/* `--stacks`: each launch names two strings of the tape, so a stack is stored once. */
#include "host/stacks/stacks.h"

#include "base/hash.h"
#include "base/map.h"
#include "runtime/call.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "runtime/site.h"
#include "runtime/symbols.h"
#include "stream/event.h"
#include "stream/stack.h"

#include <execinfo.h>
#include <link.h>
#include <pthread.h>

/* Room for the tracer's own frames, which are left out. */
#define OWN_FRAMES 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_map string_by_addresses;
static unsigned long long unloads_seen;

static int count_unloads(struct dl_phdr_info *library, size_t size, void *unloads)
{
	(void)size;
	*(unsigned long long *)unloads = library->dlpi_subs;
	return 1;
}

/* Without the last line's end. */
static uint32_t store_and_finish(struct gt_buffer *text)
{
	uint32_t string =
		text->size && !text->failed
			? gt_tape_writer_string(gt_process_tape(), text->data, text->size - 1)
			: 0;

	gt_buffer_finish(text);
	return string;
}

static uint32_t store_native(void *const *addresses, size_t count)
{
	struct gt_buffer text = {0};
	size_t kept = 0, first = 0;

	/* A sanitizer wraps backtrace() in a frame of its own. */
	while (first < count && !gt_is_own_code(addresses[first]))
		first++;
	for (size_t i = first; i < count; i++) {
		if (gt_is_own_code(addresses[i]))
			continue;
		if (kept++ == GT_STACK_FRAME_LIMIT) {
			gt_buffer_text(&text, GT_STACK_CUT "\n");
			break;
		}
		gt_native_frame_describe(&text, addresses[i]);
	}
	return store_and_finish(&text);
}

static uint32_t native_string(void *const *addresses, size_t count, unsigned long long unloads)
{
	struct gt_digest key = gt_digest_of(addresses, count * sizeof(*addresses));

	if (unloads > unloads_seen) {
		unloads_seen = unloads;
		gt_map_finish(&string_by_addresses);
		gt_native_frames_forget();
	}
	uint64_t *string = gt_map_put(&string_by_addresses, key.low, key.high);

	if (string && !*string)
		*string = store_native(addresses, count);
	return string ? (uint32_t)*string : 0;
}

static void take_stacks(struct gt_call *call)
{
	void *addresses[GT_STACK_FRAME_LIMIT + OWN_FRAMES];
	unsigned long long unloads = 0;
	struct gt_buffer text = {0};
	int cancel_state;

	if (!call->switched_off) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		gt_unobserved_begin();
		int count = backtrace(addresses, GT_COUNT_OF(addresses));

		dl_iterate_phdr(count_unloads, &unloads);
		pthread_mutex_lock(&lock);
		call->extras[0] = native_string(addresses, (size_t)count, unloads);
		pthread_mutex_unlock(&lock);
		gt_python_stack_describe(&text);
		call->extras[1] = store_and_finish(&text);
		gt_unobserved_end();
		pthread_setcancelstate(cancel_state, NULL);
	}
	gt_call_proceed(call);
}

static void forget(void)
{
	pthread_mutex_init(&lock, NULL);
	string_by_addresses = (struct gt_map){0};
}

const struct gt_extras *gt_stack_extras(const struct gt_function *function)
{
	static const struct gt_extras stacks = {
		take_stacks,
		{{GT_STACK_NATIVE_KEY, GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL},
		 {GT_STACK_PYTHON_KEY, GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL}}};

	if (!(function->flags & GT_EVENT_LAUNCHES) || !gt_setting("STACKS"))
		return NULL;
	gt_process_on_fork(forget);
	gt_tape_writer_property(gt_process_tape(), "stacks", "1");
	return &stacks;
}
