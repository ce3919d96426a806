/* Opens and closes shadow stacks, and holds the services that the hot path asks for. A service runs
 * on the stack's own thread, with signals blocked. The thread frees its stacks when it ends. */
#include "host/functions/shadow_stack.h"
#include "base/clock.h"
#include "host/functions/thunks.h"
#include "host/measures.h"
#include "runtime/control/control.h"
#include "runtime/heap.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "stream/catalog.h"
#include "stream/event.h"

#include <cpuid.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define FIRST_CAPACITY 128
/* x87, SSE, AVX and the three parts of AVX-512: all that libc and the packer may change. */
#define XSAVE_FEATURES 0xe7

struct gt_function_mode gt_function_mode;
uint32_t gt_xsave_features; /* For hooks.S; 0 without xsave. */

static const struct gt_field name_field = {"name", GT_ROLE_NAME, GT_FIELD_STRING, NULL};
static struct gt_lazy_layout call_layout = {.layout = {.name = "",
						       .category = "",
						       .kind = GT_EVENT_FUNCTION,
						       .field_count = 1,
						       .core_count = 1,
						       .fields = &name_field}};

/* Only services take the lock, so no signal handler ever waits for its own thread. It guards the
 * thunks and the list, and keeps trees in place while another thread writes them. */
static struct process_shadows {
	pthread_mutex_t lock;
	struct gt_shadow_stack *first;
	uint32_t count;
} shadows = {.lock = PTHREAD_MUTEX_INITIALIZER};

static pthread_key_t thread_end;

/* `array` is the address of a pointer. New items are zeroed. */
static bool resize(void *array, size_t item_size, size_t count, size_t new_count)
{
	void *items;

	memcpy(&items, array, sizeof(items));
	if (!new_count) {
		if (items)
			munmap(items, count * item_size);
		return true;
	}
	items = items ? mremap(items, count * item_size, new_count * item_size, MREMAP_MAYMOVE)
		      : mmap(NULL, new_count * item_size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (items != MAP_FAILED)
		memcpy(array, &items, sizeof(items));
	return items != MAP_FAILED;
}

static bool resize_calls(struct gt_shadow_stack *shadow, size_t capacity)
{
	if (!resize(&shadow->calls, sizeof(*shadow->calls), shadow->capacity, capacity) ||
	    (gt_function_mode.measures &&
	     !resize(&shadow->readings_at_start, sizeof(struct gt_readings), shadow->capacity,
		     capacity)))
		return false;
	shadow->capacity = capacity;
	return true;
}

static bool resize_tree(struct gt_shadow_stack *shadow, uint32_t capacity)
{
	if (!resize(&shadow->nodes, sizeof(*shadow->nodes), shadow->node_capacity, capacity) ||
	    (gt_function_mode.measures &&
	     !resize(&shadow->sums, sizeof(struct gt_readings), shadow->node_capacity, capacity)))
		return false;
	shadow->node_capacity = capacity;
	return true;
}

static bool open_shadow(struct gt_shadow_stack *shadow)
{
	/* A child of clone or _Fork shares a tape that only its parent can write. */
	if (getpid() != gt_function_mode.owner)
		return false;
	struct gt_tape_writer *tape = gt_process_tape();
	char name[17] = "";

	gt_function_mode.is_off = !tape;
	if (!tape || (gt_function_mode.profile && !resize_tree(shadow, FIRST_CAPACITY)))
		return false;
	shadow->node_count = shadow->nodes ? GT_OTHER_PATHS_NODE + 1 : 0;
	shadow->thread = gettid();
	shadow->opened_at = gt_clock_monotonic();
	shadow->write_tree_at = shadow->opened_at + GT_NS_PER_S;
	/* Sharing the thread's clock keeps its GPU calls and markers inside its functions. */
	shadow->clock = shadow == gt_first_shadow ? &gt_this_thread.clock : &shadow->own_clock;
	shadow->head = gt_head_of(&call_layout);
	gt_channel_open(&shadow->channel, tape, GT_STREAM_EVENTS, shadow->thread);
	gt_channel_share_name(&shadow->channel, &gt_this_thread.calls);
	if (shadow == gt_first_shadow && !gt_this_thread.id && prctl(PR_GET_NAME, name) == 0)
		gt_channel_name_thread(&shadow->channel, name);
	gt_profile_open_counters(shadow);
	pthread_setspecific(thread_end, shadow);
	pthread_mutex_lock(&shadows.lock);
	shadow->number = ++shadows.count;
	shadow->next = shadows.first;
	shadows.first = shadow;
	pthread_mutex_unlock(&shadows.lock);
	return true;
}

static void report_losses(struct gt_shadow_stack *shadow)
{
	if (shadow->lost)
		gt_tape_writer_lose(shadow->channel.writer, shadow->lost);
	shadow->lost = 0;
}

static bool add_thunk(uintptr_t return_address)
{
	if (gt_is_thunk(return_address) || gt_thunk_find(return_address))
		return true;
	pthread_mutex_lock(&shadows.lock);
	bool added = gt_thunk_add(return_address);

	pthread_mutex_unlock(&shadows.lock);
	if (!added)
		gt_process_note(
			GT_NOTE_WARNING,
			"some calls were not traced: they came from more than %d places, or this "
			"system lets no memory become executable",
			GT_THUNK_LIMIT);
	return added;
}

bool gt_shadow_prepare(struct gt_shadow_stack *shadow, const void *argument)
{
	const struct gt_entering *entering = argument;
	uint64_t generation = gt_function_mode.generation;

	if (!shadow->channel.chunk && !open_shadow(shadow))
		return false;
	if (shadow->depth == shadow->capacity &&
	    !resize_calls(shadow, GT_MAX(2 * shadow->capacity, FIRST_CAPACITY)))
		return false;
	if (*entering->word >> 32 != generation)
		__atomic_store_n(entering->word,
				 generation << 32 | gt_process_string(entering->name),
				 __ATOMIC_RELAXED);
	report_losses(shadow);
	return add_thunk(entering->return_address);
}

bool gt_shadow_advance(struct gt_shadow_stack *shadow, const void *unused)
{
	(void)unused;
	gt_channel_advance(&shadow->channel, gt_record_size(call_layout.layout.field_count, 0));
	report_losses(shadow);
	return true;
}

bool gt_shadow_grow_tree(struct gt_shadow_stack *shadow, const void *unused)
{
	(void)unused;
	pthread_mutex_lock(&shadows.lock);
	bool grown = resize_tree(shadow, 2 * shadow->node_capacity);

	pthread_mutex_unlock(&shadows.lock);
	return grown;
}

bool gt_shadow_write_tree(struct gt_shadow_stack *shadow, const void *unused)
{
	(void)unused;
	pthread_mutex_lock(&shadows.lock);
	gt_profile_write(shadow, &shadow->channel);
	pthread_mutex_unlock(&shadows.lock);
	return true;
}

static bool close_shadow(struct gt_shadow_stack *shadow, const void *unused)
{
	struct gt_shadow_stack **link = &shadows.first;

	(void)unused;
	pthread_mutex_lock(&shadows.lock);
	while (*link != shadow)
		link = &(*link)->next;
	*link = shadow->next;
	gt_profile_write(shadow, &shadow->channel);
	pthread_mutex_unlock(&shadows.lock);
	report_losses(shadow);
	gt_channel_close(&shadow->channel);
	gt_profile_close_counters(shadow);
	resize_calls(shadow, 0);
	resize_tree(shadow, 0);
	return true;
}

static void end_thread(void *unused)
{
	sigset_t all, previous;

	(void)unused;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	gt_functions_end_all();
	for (struct gt_shadow_stack *shadow = gt_first_shadow, *inner; shadow; shadow = inner) {
		inner = shadow->inner;
		if (!shadow->channel.chunk || gt_shadow_service(shadow, close_shadow, NULL))
			munmap((char *)shadow - GT_SERVICE_STACK_SIZE,
			       GT_SERVICE_STACK_SIZE + sizeof(*shadow));
	}
	gt_first_shadow = NULL;
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* Other threads may still be running: a call that ends meanwhile is as if it had ended later. */
static bool write_every_tree(struct gt_shadow_stack *own, const void *argument)
{
	const enum gt_process_stage *stage = argument;

	gt_writer_context.starts_no_thread = true;
	if (!own->channel.chunk && !open_shadow(own))
		return false;
	pthread_mutex_lock(&shadows.lock);
	for (struct gt_shadow_stack *shadow = shadows.first; shadow; shadow = shadow->next) {
		gt_profile_write(shadow, &own->channel);
		/* The tape shows only the innermost calls in progress. */
		size_t depth = __atomic_load_n(&shadow->depth, __ATOMIC_RELAXED);

		if (*stage == GT_STAGE_ENDING && depth > GT_CHUNK_OPEN_RANGES)
			gt_process_lose((int64_t)(depth - GT_CHUNK_OPEN_RANGES));
		report_losses(shadow);
	}
	pthread_mutex_unlock(&shadows.lock);
	return true;
}

static void end_process(enum gt_process_stage stage)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);

	if (stage == GT_STAGE_ENDED || !shadows.first)
		return;
	if (stage == GT_STAGE_ENDING)
		gt_functions_end_all();
	struct gt_shadow_stack *shadow = gt_shadow_find(here);

	if (!shadow)
		return;
	shadow->busy = here;
	gt_shadow_service(shadow, write_every_tree, &stage);
	shadow->busy = 0;
}

static void forget_parent(void)
{
	shadows = (struct process_shadows){.lock = PTHREAD_MUTEX_INITIALIZER};
	gt_function_mode.owner = getpid();
	gt_function_mode.generation++;
	/* The kernel has done this already, if it is Linux 4.14 or later. */
	if (gt_first_shadow)
		memset(gt_first_shadow, 0, sizeof(*gt_first_shadow));
}

bool gt_shadow_stacks_start(void)
{
	struct gt_function_mode *mode = &gt_function_mode;
	unsigned eax, ebx, ecx = 0, edx;
	struct gt_error err;

	if (mode->generation || !gt_process_tape())
		return mode->generation;
	if (!gt_thunks_start()) {
		gt_process_note(GT_NOTE_INCOMPLETE,
				"no function was traced, because this program's exceptions go "
				"through libunwind.so.8, which cannot pass a traced call; run it "
				"with LD_PRELOAD=libgcc_s.so.1");
		return false;
	}
	if (gt_measures_parse(gt_settings()->measures, &mode->measures, &err) < 0)
		gt_process_note(GT_NOTE_WARNING, "GPUTAPE_MEASURES: %s", err.message);
	mode->profile = gt_settings()->profile || gt_settings()->measures;
	mode->timeline = !mode->profile || gt_settings()->timeline;
	mode->measures = gt_profile_probe(mode->measures);
	mode->may_start_thread = gt_allocator_is_libc();
	mode->generation = 1;
	gt_tape_writer_property(gt_process_tape(), "functions", "traced");
	__get_cpuid(1, &eax, &ebx, &ecx, &edx);
	gt_xsave_features = ecx & bit_OSXSAVE ? XSAVE_FEATURES : 0;
	mode->owner = getpid();
	pthread_key_create(&thread_end, end_thread);
	gt_process_on_fork(forget_parent);
	gt_process_on_end(end_process);
	gt_control_start_if_scheduled();
	return true;
}
