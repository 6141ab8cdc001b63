#include "Support/Files.h"

#include "Support/Error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The static functions return 0, or an errno.

static int writeAndClose(int file, const char *data, size_t size) {
  int cause = 0;
  while (size > 0 && !cause) {
    ssize_t count = write(file, data, size);
    if (count >= 0) {
      data += count;
      size -= (size_t)count;
    } else if (errno != EINTR) {
      cause = errno;
    }
  }
  return close(file) != 0 && !cause ? errno : cause;
}

static int writeInPlace(const char *path, const void *data, size_t size) {
  int file = open(path, O_WRONLY | O_CLOEXEC);
  return file < 0 ? errno : writeAndClose(file, data, size);
}

static int writeAndRename(const char *path, const void *data, size_t size) {
  char temporary[PATH_MAX + 32];
  int file = -1;
  for (unsigned attempt = 0; file < 0; ++attempt) {
    if (snprintf(temporary, sizeof temporary, "%s.%d.%u.tmp", path, (int)getpid(), attempt) >=
        (int)sizeof temporary)
      return ENAMETOOLONG;
    file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && errno != EEXIST)
      return errno;
  }
  int cause = writeAndClose(file, data, size);
  if (!cause && rename(temporary, path) != 0)
    cause = errno;
  if (cause)
    (void)unlink(temporary);
  return cause;
}

bool writeFile(const char *path, const void *data, size_t size, AttnError *error) {
  struct stat status;
  char resolved[PATH_MAX];
  int cause = stat(path, &status) == 0 && !S_ISREG(status.st_mode)
                  ? writeInPlace(path, data, size)
                  : writeAndRename(realpath(path, resolved) ? resolved : path, data, size);
  return !cause || fail(error, "cannot write %s: %s", path, strerror(cause));
}
