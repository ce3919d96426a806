/* Walks a JSON document of any size. Its outer objects and arrays stream past, and each piece
 * inside them is parsed whole in the window, so that the parser never asks for more bytes. */
#ifndef GT_IMPORT_IO_JSON_STREAM_H
#define GT_IMPORT_IO_JSON_STREAM_H

#include "import/io/json.h"

/* After a fault every call returns false. */
enum gt_json_fault {
	GT_JSON_NO_FAULT,
	GT_JSON_CUT,	 /* The file ends inside the document. */
	GT_JSON_DAMAGED, /* At `fault_offset`; the window is at the start of that piece. */
	GT_JSON_FAILED,	 /* `err` says why. */
};

struct gt_json_stream {
	struct gt_window *window;
	struct gt_error *err;
	enum gt_json_fault fault;
	uint64_t fault_offset;
};

/* May be run again on the same piece, with more of it. */
typedef void gt_json_piece_fn(struct gt_json *json, void *context);

/* What a call returns or parses lasts until the next one. */
bool gt_json_stream_piece(struct gt_json_stream *stream, gt_json_piece_fn *parse, void *context);
bool gt_json_stream_value(struct gt_json_stream *stream, struct gt_json_value *value);
/* Takes the next key, or else the closing brace. */
bool gt_json_stream_key(struct gt_json_stream *stream, char key[static 64]);
/* Whether an item comes next; otherwise takes the closing bracket. */
bool gt_json_stream_item(struct gt_json_stream *stream);

/* The next byte that is not a space, or -1. */
int gt_json_stream_peek(struct gt_json_stream *stream);
/* Takes the opening `bracket`; or, when some other value comes next, skips that. */
bool gt_json_stream_enter(struct gt_json_stream *stream, char bracket);
/* An object or array may be of any size. */
bool gt_json_stream_skip(struct gt_json_stream *stream);

/* Inside a string, takes its next line as it is written, or else the closing quote. */
bool gt_json_stream_line(struct gt_json_stream *stream, struct gt_text *line);

#endif
