#include "backends/cuda/trace/activity.h"

#include "base/clock.h"
#include "runtime/gpu_events.h"
#include "runtime/process.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#define BUFFER_SIZE (512u << 10)
#define SPARE_BUFFER_LIMIT 16
#define PEEK_AFTER_NS (300 * GT_NS_PER_MS)
/* Calls whose work may be outstanding at once. */
#define ORIGIN_SLOTS (1u << 18)
#define DEVICE_LIMIT 64
/* CUPTI's estimate of the GPU's clock is better than this, unless something is wrong. */
#define BELIEVABLE_SHIFT_NS (5 * GT_NS_PER_MS)

struct buffer {
	struct buffer *next;
	int64_t lent_at;
	bool peeked;
	uint8_t written[BUFFER_SIZE / 64]; /* A bit for each place where a record may begin. */
	_Alignas(64) uint8_t bytes[BUFFER_SIZE];
};

static struct origin_slot {
	struct gt_origin origin;
	_Atomic uint32_t id;
	bool is_own; /* The tracer queued it. */
} origins[ORIGIN_SLOTS];

/* Lending is on the program's path, so it never waits for a conversion. */
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *lent, *spare;
static size_t spare_count;

static pthread_mutex_t conversion_lock = PTHREAD_MUTEX_INITIALIZER;
static __typeof__(cuptiActivityGetNextRecord) *next_record;
static _Atomic clockid_t cupti_clock = CLOCK_REALTIME;
static int64_t from_cupti;
static int64_t shifts[DEVICE_LIMIT];
static bool in_child;

void gt_activity_note_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			   const void *data)
{
	const CUpti_CallbackData *site = data;

	(void)unused;
	(void)id;
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API || site->callbackSite != CUPTI_API_ENTER)
		return;
	struct origin_slot *slot = &origins[site->correlationId % ORIGIN_SLOTS];
	const struct gt_call *call = gt_call_current();

	slot->origin = call ? gt_origin_of(call) : (struct gt_origin){0};
	slot->is_own = gt_this_thread.unobserved;
	atomic_store_explicit(&slot->id, site->correlationId, memory_order_release);
}

void gt_activity_lend(uint8_t **bytes, size_t *size, size_t *record_limit)
{
	pthread_mutex_lock(&lists_lock);
	struct buffer *buffer = spare;

	if (buffer) {
		spare = buffer->next;
		spare_count--;
	} else if ((buffer = aligned_alloc(64, sizeof(*buffer)))) {
		memset(buffer, 0, sizeof(*buffer));
	}
	if (buffer) {
		buffer->lent_at = gt_clock_monotonic();
		buffer->next = lent;
		lent = buffer;
	}
	pthread_mutex_unlock(&lists_lock);
	*bytes = buffer ? buffer->bytes : NULL;
	*size = buffer ? BUFFER_SIZE : 0;
	*record_limit = 0;
}

static enum gt_direction direction_of(uint8_t kind)
{
	switch (kind) {
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
		return GT_DIRECTION_HOST_TO_DEVICE;
	case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
	case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
		return GT_DIRECTION_DEVICE_TO_HOST;
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
		return GT_DIRECTION_HOST_TO_HOST;
	case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
		return GT_DIRECTION_PEER;
	case CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN:
		return GT_DIRECTION_UNKNOWN;
	default:
		return GT_DIRECTION_DEVICE_TO_DEVICE;
	}
}

#define COMMON_MEMBERS(record)                                                                     \
	.flags = (record)->graphId ? GT_EVENT_GRAPH : 0, .start = (int64_t)(record)->start,        \
	.end = (int64_t)(record)->end, .device = (int32_t)(record)->deviceId,                      \
	.stream = (record)->streamId, .origin.correlation = (record)->correlationId

/* Reads only members that have kept their place since CUPTI 12.0. False for what is no work of the
 * program's. The times are still CUPTI's, and 0 where the work has not got that far. */
static bool parse(const CUpti_Activity *record, struct gt_gpu_work *work)
{
	const CUpti_ActivityKernel9 *kernel = (const void *)record;
	const CUpti_ActivityMemcpy5 *copy = (const void *)record;
	const CUpti_ActivityMemcpyPtoP4 *peer = (const void *)record;
	const CUpti_ActivityMemset4 *fill = (const void *)record;

	if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
		*work = (struct gt_gpu_work){
			GT_EVENT_KERNEL,
			COMMON_MEMBERS(kernel),
			.grid = {kernel->gridX, kernel->gridY, kernel->gridZ},
			.block = {kernel->blockX, kernel->blockY, kernel->blockZ},
			.shared_bytes = kernel->staticSharedMemory + kernel->dynamicSharedMemory,
			.registers = kernel->registersPerThread};
	else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
		*work = (struct gt_gpu_work){GT_EVENT_COPY, COMMON_MEMBERS(copy),
					     .bytes = copy->bytes,
					     .direction = direction_of(copy->copyKind)};
	else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
		*work = (struct gt_gpu_work){GT_EVENT_COPY, COMMON_MEMBERS(peer),
					     .bytes = peer->bytes, .direction = GT_DIRECTION_PEER};
	else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET)
		*work = (struct gt_gpu_work){GT_EVENT_MEMSET, COMMON_MEMBERS(fill),
					     .bytes = fill->bytes};
	else
		return false;
	uint32_t id = work->origin.correlation;
	const struct origin_slot *slot = &origins[id % ORIGIN_SLOTS];
	bool known = id && atomic_load_explicit(&slot->id, memory_order_acquire) == id;

	work->origin = known ? slot->origin : (struct gt_origin){0};
	return !known || !slot->is_own;
}

void gt_activity_learn_clock(void)
{
	uint64_t now = 0;

	if (GT_CUPTI(cuptiGetTimestamp) && GT_CUPTI(cuptiGetTimestamp)(&now) == CUPTI_SUCCESS &&
	    llabs((int64_t)now - gt_clock_read(CLOCK_MONOTONIC_RAW)) <
		    llabs((int64_t)now - gt_clock_read(CLOCK_REALTIME)))
		cupti_clock = CLOCK_MONOTONIC_RAW;
}

/* To give CUPTI our clock would disturb a program that takes it over. */
static void follow_clock(void)
{
	int64_t before = gt_clock_monotonic(), theirs = gt_clock_read(cupti_clock);
	int64_t taken = gt_clock_monotonic() - before, offset = before + taken / 2 - theirs;

	if (from_cupti && llabs(offset - from_cupti) < taken + GT_NS_PER_MS / 10)
		return;
	if (from_cupti)
		gt_process_note(GT_NOTE_WARNING, "the system's clock was set during the run; GPU "
						 "times near that moment may be wrong");
	from_cupti = offset;
}

static bool has_ended(const struct gt_gpu_work *work, int64_t now)
{
	return work->start > 0 && work->end >= work->start &&
	       work->end + from_cupti < now + GT_NS_PER_S;
}

/* No work starts before its call. Where CUPTI says so, its estimate of the device's clock is early,
 * and that device's times are all moved from then on, which keeps their order and their lengths. */
static void correct_clock(const struct gt_gpu_work *work)
{
	int64_t *shift = &shifts[work->device % DEVICE_LIMIT];
	int64_t early = work->origin.start - (work->start + from_cupti);

	if (!work->origin.correlation || early <= *shift || early > BELIEVABLE_SHIFT_NS)
		return;
	*shift = early;
	gt_tape_writer_property(gt_process_tape(), "gpu_clock_shift_ns", "%" PRId64, early);
}

static void write_work(const CUpti_Activity *record, struct gt_gpu_work *work, int64_t now)
{
	int64_t offset = from_cupti + shifts[work->device % DEVICE_LIMIT];

	if (has_ended(work, now)) {
		work->start += offset;
		work->end += offset;
	} else {
		work->flags |= GT_EVENT_UNFINISHED;
		work->start = work->origin.correlation ? work->origin.start : now;
		work->end = now;
	}
	if (work->start < work->origin.start)
		gt_process_note(GT_NOTE_WARNING, "CUPTI timed some GPU work before its call");
	if (work->kind == GT_EVENT_KERNEL)
		work->name = gt_process_string(((const CUpti_ActivityKernel9 *)record)->name);
	gt_gpu_work_write(work);
}

static void convert(struct buffer *buffer, size_t size, bool is_final)
{
	int64_t now = gt_clock_monotonic();
	struct gt_gpu_work work;

	if (!next_record)
		next_record = GT_CUPTI(cuptiActivityGetNextRecord);
	follow_clock();
	for (int pass = 0; pass < 2; pass++) {
		for (CUpti_Activity *record = NULL;
		     next_record(buffer->bytes, size, &record) == CUPTI_SUCCESS && record->kind;) {
			size_t place = ((uint8_t *)record - buffer->bytes) / 8;

			if (buffer->written[place / 8] >> place % 8 & 1 || !parse(record, &work))
				continue;
			/* While CUPTI has the buffer, a time may be half converted. */
			bool usable = has_ended(&work, now) &&
				      (is_final || (work.origin.correlation &&
						    work.start + from_cupti + BELIEVABLE_SHIFT_NS >
							    work.origin.start));

			if (pass == 0 && usable)
				correct_clock(&work);
			if (pass == 1 && (usable || is_final))
				write_work(record, &work, now);
			if (pass == 1 && usable && !is_final)
				buffer->written[place / 8] |= 1 << place % 8;
		}
	}
	buffer->peeked |= !is_final;
}

void gt_activity_take_back(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size,
			   size_t used)
{
	(void)context;
	(void)stream;
	(void)size;
	if (!bytes || in_child)
		return;
	struct buffer *buffer = (void *)(bytes - offsetof(struct buffer, bytes)), **link = &lent;

	pthread_mutex_lock(&conversion_lock);
	convert(buffer, used, true);
	memset(buffer->bytes, 0, used);
	if (buffer->peeked)
		memset(buffer->written, 0, sizeof(buffer->written));
	buffer->peeked = false;
	pthread_mutex_lock(&lists_lock);
	while (*link != buffer)
		link = &(*link)->next;
	*link = buffer->next;
	if (spare_count < SPARE_BUFFER_LIMIT) {
		buffer->next = spare;
		spare = buffer;
		spare_count++;
	} else {
		free(buffer);
	}
	pthread_mutex_unlock(&lists_lock);
	pthread_mutex_unlock(&conversion_lock);
}

/* Buffers join the list only at its head, and leave it only under the conversion lock. */
static struct buffer *first_lent(void)
{
	pthread_mutex_lock(&lists_lock);
	struct buffer *first = lent;

	pthread_mutex_unlock(&lists_lock);
	return first;
}

void gt_activity_peek(void)
{
	pthread_mutex_lock(&conversion_lock);
	for (struct buffer *buffer = first_lent(); buffer; buffer = buffer->next)
		if (gt_clock_monotonic() - buffer->lent_at > PEEK_AFTER_NS)
			convert(buffer, BUFFER_SIZE, false);
	pthread_mutex_unlock(&conversion_lock);
}

void gt_activity_forget(void)
{
	pthread_mutex_init(&lists_lock, NULL);
	in_child = true;
}

bool gt_activity_any_lent(void)
{
	return first_lent();
}
