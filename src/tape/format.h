/* The bytes of a tape, as docs/reference/tape-format.md specifies them. Every number here is stored
 * in tapes, so only add. */
#ifndef GT_TAPE_FORMAT_H
#define GT_TAPE_FORMAT_H

#include "base/fuzzing.h"
#include "base/hash.h"
#include "tape/channel.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tapes are little-endian");

#define GT_TAPE_VERSION 1
#define GT_TAPE_MAGIC "\x89GTAPE\r\n"
#define GT_TAPE_SUFFIX ".gtape"
#define GT_STATE_SUFFIX ".status" /* See stream/rank_state.h. */
#define GT_SEGMENT_SUFFIX                                                                          \
	".ring-" /* A ring's segment has this after its file's name, and a number. */
#define GT_TAPE_RUN_FILE "run"
#define GT_RUN_FILE_LIMIT (64u << 20)

struct gt_uuid {
	uint8_t bytes[16];
};

/* One damaged byte must not cost a whole pool or segment. */
static inline bool gt_uuid_matches(struct gt_uuid a, struct gt_uuid b)
{
	size_t differences = 0;

	for (size_t i = 0; i < sizeof(a.bytes); i++)
		differences += a.bytes[i] != b.bytes[i];
	return differences <= 1;
}

struct gt_file_header {
	char magic[8];
	uint32_t version;
	uint32_t reserved;
	struct gt_uuid uuid;
	uint64_t checksum;
};

#define GT_BLOCK_MAGIC 0x4b425447u /* "GTBK" */
#define GT_BLOCK_RECORD_LIMIT GT_SIZE_OR_FUZZING(16384, 1024)
#define GT_PART_LIMIT (4u << 20)

/* The first three are enum gt_tape_stream. */
enum gt_block_kind {
	GT_BLOCK_NAMES,
	GT_BLOCK_EVENTS,
	GT_BLOCK_OPERATIONS,
	GT_BLOCK_BLOB,	   /* `first` and `last` are its digest. */
	GT_BLOCK_INDEX,	   /* Block headers. `serial` is the previous index block's offset, or 0. */
	GT_BLOCK_FOOTER,   /* `serial` is the last index block's offset, or 0. */
	GT_BLOCK_POOL,	   /* The folder of the pool, when that is not beside the file. */
	GT_BLOCK_HORIZON,  /* A ring has dropped the events that ended by `last`. */
	GT_BLOCK_SEGMENTS, /* The events go on in segments, at least up to number `serial`. */
	GT_BLOCK_THREAD,   /* The name of `thread`. */
	GT_BLOCK_WINDOW,   /* The folder that holds the window's, until that is saved. */
	/* The rest are in a window alone. */
	GT_BLOCK_SNAPSHOT, /* The operations of a snapshot. */
	GT_BLOCK_CUT,	   /* It has `thread` of those, from `first`; then `serial` goes on. */
	GT_BLOCK_SLOTS,	   /* The headers of its blobs in the window's memory. */
};

enum gt_part_id {
	GT_PART_CORE, /* The only part of a block that holds no records. */
	GT_PART_TIMES,
	GT_PART_DETAILS,
	GT_PARTS
};

/* A part is a zstd frame unless its two sizes are equal. */
struct gt_part {
	uint32_t stored;
	uint32_t size;
};

/* The process key of what concerns a whole file. */
#define GT_PROCESS_RUN 0
/* That of a live writer's only process. */
#define GT_PROCESS_LIVE 1

/* In memory as on disk, a block's parts follow its header. */
struct gt_block {
	uint32_t magic;
	uint32_t kind;
	uint32_t process;
	uint32_t kinds;	 /* A bit for each kind of record; bit 31 stands for all from 31 up. */
	uint64_t offset; /* Its own, so that a tape stored inside a blob is not taken for blocks. */
	uint64_t serial; /* From 1, in each stream of each process. */
	int64_t thread;
	int64_t first;
	int64_t last;
	uint32_t records;
	uint32_t reserved;
	struct gt_part parts[GT_PARTS];
	uint64_t payload_checksum;
	uint64_t checksum;
};

static inline uint64_t gt_block_size(const struct gt_block *block)
{
	return sizeof(*block) + (uint64_t)block->parts[0].stored + block->parts[1].stored +
	       block->parts[2].stored;
}

static inline uint64_t gt_block_checksum(const struct gt_block *block)
{
	return gt_hash(block, offsetof(struct gt_block, checksum));
}

static inline uint64_t gt_block_payload_checksum(const struct gt_block *block)
{
	return gt_hash(block + 1, gt_block_size(block) - sizeof(*block));
}

static inline bool gt_block_valid(const struct gt_block *block, uint64_t offset)
{
	return block->magic == GT_BLOCK_MAGIC && block->offset == offset &&
	       block->checksum == gt_block_checksum(block);
}

/* How the records of a type are packed: one more than the index of the GT_ROLE_LAUNCH_START field
 * (or 0), and whether totals need the tail. */
#define GT_TRAIT_LAUNCH 0x7f
#define GT_TRAIT_CORE_TAIL 0x80
#define GT_TYPES 65536

/* GT_EVENT_CALL and GT_EVENT_CALL_COUNT, which this layer cannot name. */
#define GT_RECORD_CALL 0
#define GT_RECORD_CALL_COUNT 7
#define GT_RECORD_LAUNCHES (1 << 5) /* A layout's flag. */
#define GT_STORED_THREAD_TRACK 0

/* The records of GT_STREAM_NAMES, with their fields. Names are strings' numbers. */
enum gt_entry_type {
	GT_ENTRY_STRING = 1, /* number, size, offset; the tail is the piece at that offset */
	GT_ENTRY_LAYOUT,     /* type, kind, flags, core_count, name, category, tail_role, tail_name;
				the tail is a struct gt_stored_field for each field */
	GT_ENTRY_VALUE_NAME, /* enumeration, value, name */
	GT_ENTRY_TRACK,	     /* kind, device, id, name */
	GT_ENTRY_PROPERTY,   /* the tail is the key, a NUL and the value */
	GT_ENTRY_CLOCK,	     /* clock, reading at `start` */
	GT_ENTRY_NOTE,	     /* kind; the tail is the text */
	GT_ENTRY_LOST,	     /* records so far */
	GT_ENTRY_UNFINISHED, /* type, thread, category, depth; the tail is a name, or empty */
	GT_ENTRY_END,	     /* enum gt_stored_ending, at `start` */
};

struct gt_stored_field {
	uint32_t name;
	uint32_t enumeration;
	uint8_t role;
	uint8_t type;
	uint16_t reserved;
};

enum gt_stored_ending {
	GT_END_MISSING,
	GT_END_CLEAN,
	GT_END_ABRUPT,
	GT_END_KILLED,
};

#define GT_POOL_SUFFIX ".pool"
#define GT_POOL_MAGIC "\x89GTPOOL\n"
/* The chunks follow, aligned for any page size. The first is that of GT_STREAM_NAMES. */
#define GT_POOL_HEADER_SIZE 65536

/* States are words, so that no damaged byte turns one into another. */
#define GT_POOL_CLEAN 0x656e6f64u  /* "done" */
#define GT_POOL_ABRUPT 0x74697571u /* "quit" */
#define GT_CHUNK_FREE 0
#define GT_CHUNK_OPEN 0x6e65706fu   /* "open" */
#define GT_CHUNK_SEALED 0x6c6c7566u /* "full" */

struct gt_pool_header {
	char magic[8];
	struct gt_uuid uuid;
	uint32_t unlocked_pid; /* Where the file system has no locks: the writer's pid. */
	_Atomic uint32_t chunks;
	_Atomic uint32_t ending;  /* 0 while the process runs. */
	_Atomic uint32_t failure; /* The errno for which something was lost. */
	_Atomic int64_t end_time;
	_Atomic uint64_t lost;
	_Atomic uint64_t pending;  /* GPU work that was queued, and has no record yet. */
	_Atomic uint64_t has_hole; /* Not 0: an operation or a blob was lost. */
	_Atomic uint64_t newest_segment;
};

/* What a chunk's `bookkeeping` holds. */
enum gt_chunk_word {
	GT_WORD_STATE,
	GT_WORD_STREAM,
	GT_WORD_SERIAL,
	GT_WORD_THREAD,
	GT_WORD_OPENED_AT,
	GT_WORD_CHECKSUM, /* Of the four words before it. */
	GT_WORD_SEALED_AT,
	GT_WORD_THREAD_NAME, /* From here on. Empty unless the thread's blocks carry its name. */
};

#define GT_THREAD_NAME_SIZE 64

static inline uint64_t gt_chunk_checksum(const struct gt_chunk *chunk)
{
	return gt_hash(&chunk->bookkeeping[GT_WORD_STREAM], 4 * sizeof(uint64_t));
}

_Static_assert(sizeof(struct gt_file_header) == 40 && sizeof(struct gt_block) == 104 &&
		       sizeof(struct gt_stored_field) == 12 && sizeof(struct gt_chunk) == 4352 &&
		       sizeof(struct gt_pool_header) == 80,
	       "these sizes are part of the format");

#endif
