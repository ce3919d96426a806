#include "replay/threads.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#define WORKER_LIMIT 64 /* Further recorded threads share these. */
#define QUEUE_LENGTH 64

/* Its tasks are numbered from 1. */
struct worker {
	struct gt_threads *threads;
	pthread_t thread;
	pthread_cond_t has_work;
	char *scratch;
	struct gt_task queue[QUEUE_LENGTH];
	uint64_t submitted, done;
	uint64_t last_wait;
};

struct gt_threads {
	struct gt_pass *pass;
	pthread_mutex_t lock;
	pthread_cond_t advanced;
	bool stopping;
	int status;
	struct gt_error failure;

	struct worker *workers[WORKER_LIMIT];
	size_t worker_count;
	struct gt_map worker_by_thread; /* The index, plus 1. */
	/* (kind, id) to its latest task, as its number times WORKER_LIMIT plus its worker. A device
	 * stands for its default stream. */
	struct gt_map latest;
};

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct gt_threads *threads = worker->threads;
	struct gt_error err;

	pthread_mutex_lock(&threads->lock);
	for (;;) {
		while (worker->done == worker->submitted && !threads->stopping)
			pthread_cond_wait(&worker->has_work, &threads->lock);
		if (worker->done == worker->submitted)
			break;
		struct gt_task *task = &worker->queue[worker->done % QUEUE_LENGTH];
		bool is_dropped = threads->stopping || threads->status;

		pthread_mutex_unlock(&threads->lock);
		int status = is_dropped
				     ? 0
				     : gt_pass_execute(threads->pass, task, worker->scratch, &err);

		gt_op_release(&task->op);
		pthread_mutex_lock(&threads->lock);
		if (status < 0 && !threads->status) {
			threads->status = status;
			gt_error_set(&threads->failure, "an earlier %s, on thread %" PRId64 ": %s",
				     gt_op_name(task->op.code), task->op.thread, err.message);
		}
		worker->done++;
		pthread_cond_signal(&threads->advanced);
	}
	pthread_mutex_unlock(&threads->lock);
	return NULL;
}

struct gt_threads *gt_threads_create(struct gt_pass *pass)
{
	struct gt_threads *threads = calloc(1, sizeof(*threads));

	if (!threads)
		return NULL;
	threads->pass = pass;
	pthread_mutex_init(&threads->lock, NULL);
	pthread_cond_init(&threads->advanced, NULL);
	return threads;
}

static int add_worker(struct gt_threads *threads, struct gt_error *err)
{
	struct worker *worker = calloc(1, sizeof(*worker));

	if (worker) {
		worker->threads = threads;
		worker->scratch = malloc(GT_BLOB_LIMIT);
		pthread_cond_init(&worker->has_work, NULL);
		if (worker->scratch && !pthread_create(&worker->thread, NULL, work, worker)) {
			threads->workers[threads->worker_count++] = worker;
			return 0;
		}
		free(worker->scratch);
	}
	free(worker);
	return gt_fail(err, "cannot start another thread; replay without --multi-thread");
}

/* Returns its index, or -1. */
static int worker_of(struct gt_threads *threads, int64_t thread, struct gt_error *err)
{
	uint64_t *known = gt_map_put(&threads->worker_by_thread, thread, 0);

	if (!known)
		return gt_fail_memory(err);
	if (!*known) {
		if (threads->worker_count < WORKER_LIMIT && add_worker(threads, err) < 0)
			return -1;
		*known = (threads->worker_by_thread.count - 1) % WORKER_LIMIT + 1;
	}
	return (int)*known - 1;
}

/* The functions from here to finish_call hold the lock. */
static void await(struct gt_threads *threads, const struct worker *worker, uint64_t task)
{
	while (worker->done < task)
		pthread_cond_wait(&threads->advanced, &threads->lock);
}

static void await_others(struct gt_threads *threads, const struct worker *own, bool only_waits)
{
	for (size_t i = 0; i < threads->worker_count; i++) {
		const struct worker *other = threads->workers[i];

		if (other != own)
			await(threads, other, only_waits ? other->last_wait : other->submitted);
	}
}

static void await_latest(struct gt_threads *threads, int own, uint64_t kind, uint64_t id)
{
	uint64_t latest = gt_map_get(&threads->latest, kind, id);

	if (latest && latest % WORKER_LIMIT != (uint64_t)own)
		await(threads, threads->workers[latest % WORKER_LIMIT], latest / WORKER_LIMIT);
}

/* Makes the next task of worker `own` follow the latest one on an object, and take its place. */
static bool follow(struct gt_threads *threads, int own, uint64_t kind, uint64_t id)
{
	await_latest(threads, own, kind, id);
	return gt_map_set(&threads->latest, kind, id,
			  (threads->workers[own]->submitted + 1) * WORKER_LIMIT + own);
}

static void order_wait(struct gt_threads *threads, int own, const struct gt_op *op)
{
	if (op->sync.kind == GT_OBJECT_EVENT) {
		await_latest(threads, own, GT_OBJECT_EVENT, op->sync.id);
		return;
	}
	const struct gt_object *stream =
		gt_walk_object(&threads->pass->walk, op->sync.kind, op->sync.id);

	if (op->sync.kind == GT_OBJECT_DEVICE || stream->op.stream.flags & GT_STREAM_DEFAULT)
		await_others(threads, threads->workers[own], false);
	else
		await_latest(threads, own, GT_OBJECT_STREAM, op->sync.id);
}

/* False when out of memory. */
static bool order_work(struct gt_threads *threads, int own, const struct gt_op *op)
{
	struct worker *worker = threads->workers[own];
	const struct gt_object *object =
		gt_walk_object(&threads->pass->walk, GT_OBJECT_STREAM, gt_op_stream(op));
	/* A graph may record and wait for any event. */
	bool concerns_all = !object || op->code == GT_OP_GRAPH_LAUNCH;

	await_others(threads, worker,
		     !concerns_all && !(object->op.stream.flags & GT_STREAM_DEFAULT));
	if (concerns_all || op->code == GT_OP_READBACK)
		worker->last_wait = worker->submitted + 1;
	if (!object)
		return true;
	const struct gt_op *stream = &object->op;

	if (stream->stream.flags & GT_STREAM_BLOCKING)
		await_latest(threads, own, GT_OBJECT_DEVICE, stream->stream.device);
	if (stream->stream.flags & GT_STREAM_DEFAULT &&
	    !follow(threads, own, GT_OBJECT_DEVICE, stream->stream.device))
		return false;
	if ((op->code == GT_OP_RECORD_EVENT || op->code == GT_OP_WAIT_EVENT) &&
	    !follow(threads, own, GT_OBJECT_EVENT, op->record_event.event))
		return false;
	return follow(threads, own, GT_OBJECT_STREAM, stream->stream.id);
}

static int finish_call(struct gt_threads *threads, struct gt_error *err)
{
	int status = threads->status;

	if (status)
		*err = threads->failure;
	pthread_mutex_unlock(&threads->lock);
	return status;
}

int gt_threads_submit(struct gt_threads *threads, const struct gt_task *task, struct gt_error *err)
{
	int own = worker_of(threads, task->op.thread, err);
	struct gt_task copy = *task;

	if (own < 0)
		return -1;
	if (!gt_op_copy(&copy.op, &task->op))
		return gt_fail_memory(err);
	struct worker *worker = threads->workers[own];

	pthread_mutex_lock(&threads->lock);
	if (worker->submitted >= QUEUE_LENGTH)
		await(threads, worker, worker->submitted + 1 - QUEUE_LENGTH);
	if (task->op.code == GT_OP_SYNC) {
		/* Another thread's graph may be what records this event. */
		if (task->op.sync.kind == GT_OBJECT_EVENT)
			await_latest(threads, own, GT_OBJECT_GRAPH, 0);
		order_wait(threads, own, &task->op);
		worker->last_wait = worker->submitted + 1;
	} else if (!order_work(threads, own, &task->op) ||
		   (task->op.code == GT_OP_GRAPH_LAUNCH &&
		    !follow(threads, own, GT_OBJECT_GRAPH, 0))) {
		threads->status = gt_fail_memory(&threads->failure);
	}
	worker->queue[worker->submitted++ % QUEUE_LENGTH] = copy;
	pthread_cond_signal(&worker->has_work);
	return finish_call(threads, err);
}

int gt_threads_await(struct gt_threads *threads, bool only_waits, struct gt_error *err)
{
	if (!threads)
		return 0;
	pthread_mutex_lock(&threads->lock);
	await_others(threads, NULL, only_waits);
	return finish_call(threads, err);
}

void gt_threads_destroy(struct gt_threads *threads)
{
	if (!threads)
		return;
	pthread_mutex_lock(&threads->lock);
	threads->stopping = true;
	for (size_t i = 0; i < threads->worker_count; i++)
		pthread_cond_signal(&threads->workers[i]->has_work);
	pthread_mutex_unlock(&threads->lock);
	for (size_t i = 0; i < threads->worker_count; i++) {
		pthread_join(threads->workers[i]->thread, NULL);
		free(threads->workers[i]->scratch);
		free(threads->workers[i]);
	}
	gt_map_finish(&threads->worker_by_thread);
	gt_map_finish(&threads->latest);
	free(threads);
}
