// The attention layers of published models.
#ifndef ATTN_GENERATE_PRESETS_H
#define ATTN_GENERATE_PRESETS_H

typedef struct Preset {
  const char *name;
  const char *settings; ///< For `parseDescription`.
} Preset;

/// Null once `index` is past the last.
const Preset *presetAt(int index);

#endif
