//! Win32 error codes, which some runtime calls leave in `errno` even on Linux.

pub(crate) const SUCCESS: i32 = 0;
pub(crate) const FILE_NOT_FOUND: i32 = 2;
pub(crate) const ACCESS_DENIED: i32 = 5;
pub(crate) const INVALID_HANDLE: i32 = 6;
pub(crate) const INVALID_PARAMETER: i32 = 87;
pub(crate) const OPEN_FAILED: i32 = 110;
pub(crate) const INVALID_NAME: i32 = 123;
pub(crate) const ALREADY_EXISTS: i32 = 183;
pub(crate) const VARIABLE_NOT_FOUND: i32 = 203;
pub(crate) const NAME_TOO_LONG: i32 = 206;
pub(crate) const NOT_OWNER: i32 = 288;
pub(crate) const TOO_MANY_POSTS: i32 = 298;

/// For the codes that CoreLib has no text of its own for.
pub(crate) fn message(code: i32) -> Option<&'static str> {
    Some(match code {
        INVALID_HANDLE => "The handle is invalid.",
        INVALID_PARAMETER => "The parameter is incorrect.",
        OPEN_FAILED => "The system cannot open the device or file specified.",
        INVALID_NAME => "The filename, directory name, or volume label syntax is incorrect.",
        _ => return None,
    })
}

/// Must be the last thing that a call does which could change `errno`.
pub(crate) fn set_last_error(code: i32) {
    errno::set_errno(errno::Errno(code));
}
