/* What the files of the OpenCL replay back end share. The state owns every driver object.
 * Functions return, and threads may call, as replay/backend.h says. */
#ifndef GT_BACKENDS_OPENCL_REPLAY_STATE_H
#define GT_BACKENDS_OPENCL_REPLAY_STATE_H

#include "backends/opencl/encoding.h"
#include "backends/opencl/replay/library.h"
#include "base/intervals.h"
#include "replay/box.h"
#include "replay/walk.h"

#include <pthread.h>
#include <stdatomic.h>

struct gt_cl_device {
	cl_device_id id; /* NULL where the recording has no such device. */
	cl_platform_id platform;
	cl_context context;
	cl_command_queue own_queue; /* For GT_STREAM_HOST; it is never left with work. */
	int version; /* Such as 12. A loader crashes in a call that is newer than its driver. */
	bool is_cpu; /* Its kernels use this process's memory. */
};

struct gt_cl_stream {
	cl_command_queue queue;
	const struct gt_cl_device *device;
};

/* The `user` of a struct gt_allocation. */
struct gt_cl_replay_memory {
	cl_mem object; /* SVM too is wrapped in a buffer, which is how it is copied and filled. */
	const struct gt_cl_device *device;
	char *shared;	   /* Where SVM lies, or NULL. */
	bool is_relocated; /* It is the driver's, and not at its recorded address. */
	bool is_image;
	struct gt_cl_image image;
	struct gt_map sub_buffers; /* By (offset, size). */
};

struct gt_cl_kernel {
	cl_kernel kernel;
	uint64_t code;
	cl_uint argument_count;
	pthread_mutex_t lock;	/* From setting its arguments until it is queued. */
	struct gt_map launched; /* The shapes for which a CPU driver has compiled it. */
	struct gt_buffer held;	/* The arguments that the driver has, as a launch's tail. */
	uint64_t held_in_generation;
};

struct gt_cl_replay_object {
	cl_sampler sampler;
	cl_mem memory;
};

struct gt_cl_replay {
	const struct gt_replay_needs *needs;
	struct gt_cl_device devices[GT_WALK_DEVICE_LIMIT];
	struct gt_memory memory;
	GT_ARRAY(struct gt_range) claimed; /* Pages mapped at the recorded addresses of SVM. */
	bool has_warned_of_relocation;
	struct gt_intervals relocations; /* Of SVM that lies elsewhere, by where it does. */
	GT_ARRAY(void *) relocated;	 /* Those that are live. */
	struct gt_map streams, programs, kernels, objects; /* By id. */
	struct gt_cl_scanner *scanner;			   /* NULL before the first scan. */
	struct gt_map sources;				   /* Their types, by the code's id. */
	struct gt_map stateless; /* Whether each program is without variables. */
	_Atomic uint64_t
		generation; /* Goes up when an address or an id may come to mean something else. */

	pthread_mutex_t lock; /* Of the events and the sub-buffers. */
	struct gt_map events;
};

#define GT_CL_FIND(map, id) ((void *)gt_map_get(&(map), id, 0))

typedef int gt_cl_op_fn(struct gt_cl_replay *replay, const struct gt_op *op, struct gt_error *err);

/* devices.c */
int gt_cl_open_devices(struct gt_cl_replay *replay, struct gt_buffer *description,
		       struct gt_error *err);
void gt_cl_close_devices(struct gt_cl_replay *replay);

/* streams.c */
gt_cl_op_fn gt_cl_create_stream, gt_cl_record_event, gt_cl_wait_event, gt_cl_sync;
int gt_cl_destroy_stream(struct gt_cl_replay *replay, uint64_t id, struct gt_error *err);
/* `device` serves only for GT_STREAM_HOST. */
cl_command_queue gt_cl_queue_for(struct gt_cl_replay *replay, uint64_t stream,
				 const struct gt_cl_device *device);
/* Like gt_cl_check, for an enqueue, which may fail for an earlier kernel's fault. */
int gt_cl_check_enqueue(cl_command_queue queue, cl_int status, const char *what,
			struct gt_error *err);
int gt_cl_finish(cl_command_queue queue, struct gt_error *err);
/* `device` may be NULL, for all. */
int gt_cl_finish_all(struct gt_cl_replay *replay, const struct gt_cl_device *device,
		     struct gt_error *err);
void gt_cl_destroy_event(struct gt_cl_replay *replay, uint64_t id);

/* memory.c */
int gt_cl_claim_addresses(struct gt_cl_replay *replay, struct gt_error *err);
void gt_cl_release_addresses(struct gt_cl_replay *replay);
gt_cl_op_fn gt_cl_allocate, gt_cl_create_object;
int gt_cl_free(struct gt_cl_replay *replay, uint64_t address, struct gt_error *err);
/* The buffer, sub-buffer or image that a range stands for. NULL on failure. */
cl_mem gt_cl_object_at(struct gt_cl_replay *replay, uint64_t address, uint64_t size,
		       struct gt_error *err);
void gt_cl_destroy_object(struct gt_cl_replay *replay, uint64_t id);

/* relocation.c */
int gt_cl_relocation_add(struct gt_cl_replay *replay, void *shared, const struct gt_op *op,
			 struct gt_error *err);
void gt_cl_relocation_end(struct gt_cl_replay *replay, const void *shared);
void gt_cl_relocations_finish(struct gt_cl_replay *replay);
/* Each leaves alone what is not in SVM. */
uint64_t gt_cl_actual_address(const struct gt_cl_replay *replay, uint64_t address);
uint64_t gt_cl_recorded_address(const struct gt_cl_replay *replay, uint64_t address);
/* Applies one of those to the words of some bytes that belong at `address`. */
void gt_cl_translate_words(const struct gt_cl_replay *replay, uint64_t address, void *bytes,
			   size_t size,
			   uint64_t (*translate)(const struct gt_cl_replay *, uint64_t));

/* transfer.c */
gt_write_memory_fn gt_cl_write;
gt_read_memory_fn gt_cl_read;
gt_cl_op_fn gt_cl_copy, gt_cl_fill;

/* programs.c */
gt_load_code_fn gt_cl_load_code;
bool gt_cl_has_no_hidden_state(void *state, uint64_t code);
void gt_cl_destroy_code(struct gt_cl_replay *replay, uint64_t id);

/* declarations.c */
void gt_cl_declare(void *state, uint64_t id, struct gt_buffer *out);
void gt_cl_forget_source(struct gt_cl_replay *replay, uint64_t code);

/* scan.c */
int gt_cl_scan(void *state, uint64_t stream, const struct gt_region *regions, size_t count,
	       struct gt_range pointers, uint16_t masked, size_t first_slot, struct gt_error *err);
int gt_cl_collect_scans(void *state, struct gt_contents *slots, size_t count, struct gt_error *err);
/* Accepts NULL. */
void gt_cl_scanner_destroy(struct gt_cl_scanner *scanner);

/* kernels.c */
gt_cl_op_fn gt_cl_create_kernel;
void gt_cl_destroy_kernel(struct gt_cl_replay *replay, uint64_t id);
/* Unless `ns` is NULL, waits for the kernel and gives its time. */
int gt_cl_launch(struct gt_cl_replay *replay, const struct gt_op *op, int64_t *ns,
		 struct gt_error *err);

#endif
