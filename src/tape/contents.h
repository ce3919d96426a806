/* An open tape, for the code that works on its blocks. Opening reads the index and the names; every
 * other block is checked when it is read. Damage becomes notes, and reading goes on.
 *
 * The tape owns its files and processes and every text in them, until gt_tape_close. One thread
 * opens it. After that only the notes and the counts of damage change, under `lock`, so any thread
 * may read blocks. */
#ifndef GT_TAPE_CONTENTS_H
#define GT_TAPE_CONTENTS_H

#include "tape/reader.h"
#include "tape/unpack.h"

#include <pthread.h>

enum gt_pool_state {
	GT_POOL_ABSENT,
	GT_POOL_LIVE,
	GT_POOL_DEAD,
};

/* See ring.h. */
struct gt_tape_segment {
	uint64_t number;
	uint64_t size;
	int fd;		    /* Held while it may be dropped, or -1: each read then opens it. */
	size_t first_block; /* Among its file's. */
};

struct gt_window_part {
	int fd;		    /* -1 for the saved file: each read then opens it. */
	size_t first_block; /* Among the window's. */
};

/* See window_reader.h. */
struct gt_tape_window {
	char *saved_path; /* NULL for a file that has no window. */
	char *folder;	  /* Where it is until then. */
	bool is_saved, is_unsaved, is_damaged;
	struct gt_block cut; /* Zeroed when it has no snapshot. */
	GT_ARRAY(struct gt_window_part) parts;
	GT_ARRAY(struct gt_block) blocks;
	size_t first_block; /* Among its file's. */
};

struct gt_tape_file {
	struct gt_tape *tape;
	char *path;
	int fd; /* -1 in a tape of very many files: each read then opens it. */
	uint64_t size;
	uint64_t intact_size; /* Where its last whole block ends. */
	struct gt_uuid uuid;
	bool has_header;
	bool has_footer;
	uint64_t names_cost; /* About the memory that its entries take. */
	size_t damage_count;
	struct gt_map damaged_blocks;
	/* Those from `own_count` on are in the segments, and then in the window. Those from
	 * `stored_count` on were made from the pool, and lie in `salvaged`. */
	GT_ARRAY(struct gt_block) blocks;
	GT_ARRAY(struct gt_tape_segment) segments; /* The newest first. */
	struct gt_tape_window window;
	size_t own_count;
	size_t stored_count;
	struct gt_buffer salvaged;
	char *pool_folder; /* NULL when the pool's place is beside the file. */
	char *pool_path;
	enum gt_pool_state pool;
	struct gt_map process_by_key;
	struct gt_tape_process *first_process;
};

enum gt_note_origin {
	GT_NOTE_STORED,
	GT_NOTE_DERIVED, /* From entries, so a copy of the tape gives the same note. */
	GT_NOTE_FOUND,	 /* In the state of the files, so a copy has to store it. */
};

struct gt_tape_note {
	const char *text;
	enum gt_note_kind kind;
	enum gt_note_origin origin;
};

struct gt_tape_pair {
	const char *key;
	const char *value;
};

/* See manifest.h. */
struct gt_manifest_line {
	const char *key;
	const char *value;
	const char *file; /* The name that a process gave its own, or NULL. */
};

struct gt_tape_track {
	uint64_t kind;
	int32_t device;
	int64_t id;
	struct gt_text name;
};

struct gt_tape_clock {
	const char *name;
	int64_t time;
	int64_t reading;
};

struct gt_tape_unfinished {
	uint16_t type;
	int64_t start;
	int64_t thread;
	struct gt_text name; /* These two are empty where the layout's apply. */
	struct gt_text category;
};

struct gt_tape_process {
	struct gt_tape *tape;
	struct gt_tape_file *file;
	uint32_t key;
	size_t load_order;	   /* How many were loaded before it. */
	GT_ARRAY(uint32_t) blocks; /* Indexes into the file's. */
	size_t operation_blocks;
	struct gt_map blobs; /* Digest to block. */

	uint64_t names_serial; /* Of the last block of names that was read. */
	struct gt_buffer string_so_far;
	GT_ARRAY(gt_name) strings;   /* From number 1, for as long as none is missing. */
	struct gt_map other_strings; /* Those after a gap. */
	struct gt_map layouts;
	struct gt_map value_names;
	struct gt_map positions; /* Of properties, notes and unfinished events, to find repeats. */
	GT_ARRAY(struct gt_tape_pair) properties;
	GT_ARRAY(struct gt_tape_note) notes;
	GT_ARRAY(struct gt_tape_track) tracks;
	GT_ARRAY(struct gt_tape_clock) clocks;
	GT_ARRAY(struct gt_tape_unfinished) unfinished;

	enum gt_stored_ending ending;
	bool terminated; /* The program sent it SIGTERM. */
	int64_t last_time;
	bool has_horizon;
	int64_t horizon;
	uint64_t lost_by_writer;
	uint64_t lost_to_damage;
};

struct gt_tape {
	GT_ARRAY(struct gt_tape_file *) files;
	GT_ARRAY(struct gt_tape_process *) processes;
	struct gt_tape_process run;
	GT_ARRAY(struct gt_manifest_line) manifest;
	bool is_running;       /* Even though no file has a live pool. */
	int reading_lock;      /* See gt_run_folder_lock_reading. */
	struct gt_names texts; /* Equal texts have equal pointers. */
	struct gt_names
		*strings;	/* Has those of its processes: `texts`, the opener's or `pinned`. */
	struct gt_names pinned; /* Only its own list of the opener's. */
	struct gt_arena arena;
	pthread_mutex_t
		lock; /* Of the notes and the damage, which any reading thread may add to. */
	struct gt_arena note_texts;
	bool failed; /* An allocation failed. */
};

/* A string's name in the tape's `strings`. */
static inline gt_name gt_tape_string_name(const struct gt_tape_process *process, uint64_t number)
{
	return GT_LIKELY(number - 1 < process->strings.count)
		       ? process->strings.items[number - 1]
		       : (gt_name)gt_map_get(&process->other_strings, number, 0);
}

/* As gt_tape_open, but its strings go into a table that outlives it, so that they are kept once. */
struct gt_tape *gt_tape_open_into(const char *path, struct gt_names *strings, struct gt_error *err);
/* Lets other threads read the tape while that table grows. False when out of memory. */
bool gt_tape_pin_strings(struct gt_tape *tape);

/* Opens one file of a folder, even if nothing in it is intact. */
struct gt_tape *gt_tape_open_damaged(const char *path, struct gt_error *err);

/* Reads only the start of the file. */
enum gt_pool_state gt_tape_pool_state(const char *path);
/* The same, and gives the pool's header unless that is absent. */
enum gt_pool_state gt_tape_pool_header(const char *path, struct gt_pool_header *header);

/* Reads a whole block into `room` and checks it. NULL, with a note, when it is damaged. */
struct gt_block *gt_tape_read_block(struct gt_tape_process *process, size_t index,
				    struct gt_buffer *room);
/* Reads a core part that is not compressed straight into `bytes`, and checks nothing. */
bool gt_tape_read_plain(const struct gt_tape_file *file, size_t index, void *bytes);
/* Notes that a block cannot be used, and counts its records as lost, once. */
void gt_tape_block_damaged(struct gt_tape_process *process, size_t index, const char *how);
/* Reads every block, so that the notes tell of all damage. */
int gt_tape_verify(struct gt_tape *tape, struct gt_error *err);
/* Whether a file is cut off or damaged, or has a pool. */
bool gt_tape_file_needs_repair(const struct gt_tape_file *file);

/* Adds nothing when the process has the note already. */
void gt_tape_add_note(struct gt_tape_process *process, enum gt_note_kind kind,
		      enum gt_note_origin origin, const char *format, ...) GT_PRINTF(4, 5);

/* The rest serves gt_tape_open. */

struct gt_tape_file *gt_tape_load_file(struct gt_tape *tape, const char *path,
				       struct gt_error *err);
/* Finds or adds one. NULL when out of memory. */
struct gt_tape_process *gt_tape_file_process(struct gt_tape_file *file, uint32_t key);
/* Gives a block of the file to its process, and reads it if it holds names. */
void gt_tape_assign_block(struct gt_tape_file *file, size_t index, struct gt_unpacker *unpacker);
/* Notes damage, but only so many times for one file. */
void gt_tape_note_damage(struct gt_tape_file *file, struct gt_tape_process *process,
			 const char *format, ...) GT_PRINTF(3, 4);

/* False when the block is malformed. */
bool gt_tape_read_entries(struct gt_tape_process *process, const struct gt_block *block,
			  struct gt_unpacker *unpacker);
void gt_tape_set_property(struct gt_tape_process *process, struct gt_text key,
			  struct gt_text value);
/* Reads a block of GT_BLOCK_THREAD. */
void gt_tape_read_thread(struct gt_tape_process *process, const struct gt_block *block);
/* Whether the way in which the process ended has lost nothing. */
bool gt_tape_ended_whole(const struct gt_tape_process *process);
/* Adds the notes that follow from how the process ended. */
void gt_tape_note_ending(struct gt_tape_process *process);

#endif
