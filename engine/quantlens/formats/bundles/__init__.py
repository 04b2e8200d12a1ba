"""Files that hold models beside other things: LiteRT-LM's .litertlm and MediaPipe's .task."""

from quantlens.formats.bundles.bundle import ENDINGS, Bundle, bundle_of, read_bundle, split_path
from quantlens.formats.bundles.member import Kind, Member

__all__ = ["ENDINGS", "Bundle", "Kind", "Member", "bundle_of", "read_bundle", "split_path"]
