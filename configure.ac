AC_PREREQ([2.69])
AC_INIT([pqrelay], [2.0.0])
AC_CONFIG_SRCDIR([include/pqrelay/pq.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
: "${AR_FLAGS=cr}" "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_LN_S
LT_INIT([disable-static])

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing: install it, then run autoreconf again])])
PKG_PROG_PKG_CONFIG

dnl NEED(PREFIX, MODULE, DEBIAN-PACKAGE) notes a missing library, so that one run names them all.
missing=
AC_DEFUN([NEED], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing
  $2 (on Debian and Ubuntu: $3)"])])
NEED([CRYPTO], [libcrypto >= 3.0], [libssl-dev])
NEED([XXHASH], [libxxhash >= 0.8], [libxxhash-dev])
NEED([PCRE2], [libpcre2-8 >= 10.32], [libpcre2-dev])
NEED([ZMQ], [libzmq >= 4.3.3], [libzmq3-dev])
NEED([ZSTD], [libzstd], [libzstd-dev])
NEED([SQLITE], [sqlite3], [libsqlite3-dev])
NEED([JANSSON], [jansson >= 2.11], [libjansson-dev])
NEED([EXPAT], [expat], [libexpat1-dev])
NEED([MHD], [libmicrohttpd >= 0.9.71], [libmicrohttpd-dev])
NEED([CURL], [libcurl >= 7.68], [libcurl4-openssl-dev])
NEED([ISAL], [libisal], [libisal-dev])
NEED([CRYPT], [libcrypt], [libcrypt-dev])
AC_CHECK_FUNC([twalk_r], [], [missing="$missing
  glibc >= 2.30 (Debian 11, RHEL 9)"])
AC_CHECK_MEMBER([struct tcp_info.tcpi_reord_seen], [], [missing="$missing
  Linux headers >= 4.19 (on Debian and Ubuntu: linux-libc-dev)"], [#include <linux/tcp.h>])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([missing, or too old:$missing])])

dnl The kernel's numbers never change, but these are newer than the oldest headers that will do.
AC_DEFUN([NUMBER], [AC_CHECK_DECL([$1], [], [AC_DEFINE([$1], [$2])], [#define _GNU_SOURCE
#include <$3>])])
NUMBER([MADV_POPULATE_READ], [22], [sys/mman.h])
NUMBER([FUSE_SUPER_MAGIC], [0x65735546], [linux/magic.h])
NUMBER([XFS_SUPER_MAGIC], [0x58465342], [linux/magic.h])

dnl Where libxxhash has it, this entry point picks the widest vector unit at run time.
saved_LIBS=$LIBS
LIBS="$XXHASH_LIBS $LIBS"
AC_CHECK_HEADER([xxh_x86dispatch.h], [AC_CHECK_FUNCS([XXH3_64bits_dispatch])])
LIBS=$saved_LIBS

dnl Only `make check` needs these, and it says so if they are absent.
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AC_PATH_PROGS([PYTEST], [pytest-3 pytest])
AM_CONDITIONAL([CAN_TEST], [test "$have_cmocka" = yes && test -n "$PYTEST"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_CONFIG_FILES([Makefile src/pq/libpqrelay.pc])
AC_OUTPUT
