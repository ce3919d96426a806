/* NVTX's payload extension: a program registers the layouts of its own structures, and then passes
 * such structures with its events. Only the entry that is flagged as the message is read. */
#ifndef GT_RUNTIME_MARKER_APIS_NVTX_SCHEMAS_H
#define GT_RUNTIME_MARKER_APIS_NVTX_SCHEMAS_H

#include "base/buffer.h"

#include <stdatomic.h>

/* These four are laid out as NVTX's are. */
struct gt_nvtx_entry {
	uint64_t flags, type;
	const char *name, *description;
	uint64_t length; /* Or the index of the entry that holds it. */
	uint64_t offset; /* 0 means just after the entry before. */
	const void *semantics, *reserved;
};

struct gt_nvtx_schema_attributes {
	uint64_t given; /* A bit for each member that is set. */
	const char *name;
	uint64_t type, flags;
	const struct gt_nvtx_entry *entries;
	size_t entry_count, size, packing;
	uint64_t id;
};

struct gt_nvtx_enum_attributes {
	uint64_t given;
	const char *name;
	const void *entries;
	size_t entry_count, size;
	uint64_t id;
};

struct gt_nvtx_payload {
	uint64_t schema;
	size_t size; /* SIZE_MAX when the program does not say. */
	const char *bytes;
};

/* Zeroed is empty. Any thread may add or read at any time: there is no lock, and nothing is
 * removed.
 */
struct gt_nvtx_schemas {
	_Atomic uint64_t id_count;
	struct gt_nvtx_schema *_Atomic latest;
	atomic_bool have_messages;
};

/* Each returns the id, which is the program's own if it chose one; 0 for a failure. */
uint64_t gt_nvtx_schemas_add(struct gt_nvtx_schemas *schemas, const void *domain,
			     const struct gt_nvtx_schema_attributes *attributes);
uint64_t gt_nvtx_schemas_add_enum(struct gt_nvtx_schemas *schemas, const void *domain,
				  const struct gt_nvtx_enum_attributes *attributes);

/* The first message among the payloads, which may be put in `scratch`; or NULL. */
const char *gt_nvtx_schemas_message(const struct gt_nvtx_schemas *schemas, const void *domain,
				    const struct gt_nvtx_payload *payloads, size_t count,
				    struct gt_buffer *scratch);

void gt_nvtx_schemas_finish(struct gt_nvtx_schemas *schemas);

#endif
