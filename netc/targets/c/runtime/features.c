/* Asks for POSIX, which a strict -std=c11 would hide. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
