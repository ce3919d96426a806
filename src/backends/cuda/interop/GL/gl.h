/* The types of OpenGL that cudaGL.h names. */
typedef unsigned GLuint, GLenum;
