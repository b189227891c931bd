mod format;
mod twin;
