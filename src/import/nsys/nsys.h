/* What the readers of the tables of an Nsight Systems export share. */
#ifndef GT_IMPORT_NSYS_NSYS_H
#define GT_IMPORT_NSYS_NSYS_H

#include "import/conventions.h"
#include "import/scheduler.h"
#include "import/sqlite/database.h"

/* A global id holds a thread in its low 24 bits and a process in the next 24. */
#define GT_NSYS_ID_BITS 24
#define GT_NSYS_ID_MASK ((1 << GT_NSYS_ID_BITS) - 1)

struct gt_nsys {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_scheduler scheduler;
	struct gt_sql_table strings;
	struct gt_sql_table gpus;
	struct gt_sql_table metrics;
	struct gt_map call_names; /* By string id, without their versions. */
	struct gt_map domains;
	struct gt_map thread_names;
	struct gt_map named_devices;
	struct gt_map memory_in_use;
	enum gt_event_kind host_kind; /* Of the table that is being read. */
	gt_name host_category;
	uint32_t latest_process;
	uint64_t whole_graphs;
};

struct gt_nsys_table {
	const char *name;
	const char *const *columns;
	gt_sql_row_fn *visit;
};

/* gpu.c */
extern const struct gt_nsys_table gt_nsys_kernels, gt_nsys_copies, gt_nsys_memsets, gt_nsys_graphs,
	gt_nsys_memory_use, gt_nsys_metrics;

/* host.c */
extern const struct gt_nsys_table gt_nsys_markers;
int gt_nsys_read_calls(struct gt_nsys *nsys);

static inline int64_t gt_nsys_pid(int64_t global_id)
{
	return global_id >> GT_NSYS_ID_BITS & GT_NSYS_ID_MASK;
}

static inline int64_t gt_nsys_thread(int64_t global_id)
{
	return global_id & GT_NSYS_ID_MASK;
}

static inline gt_name gt_nsys_string(struct gt_nsys *nsys, struct gt_sql_table *row, int column)
{
	if (!gt_sql_table_has(row, column))
		return 0;
	return gt_sql_table_find_name(&nsys->strings, gt_sql_table_int(row, column));
}

#endif
