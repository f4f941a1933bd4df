/* Asks for POSIX, which a strict -std=c11 would hide. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#ifndef UNR
#define UNR 1
#endif
#ifndef SMALLW
#define SMALLW 4096
#endif
#ifndef RUN
#define RUN 24
#endif
#ifndef PF
#define PF 1
#endif
#ifndef X1
#define X1 0
#endif
#ifndef X2
#define X2 0
#endif

