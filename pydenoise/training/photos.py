from PIL import Image
import numpy as np
def load_photo(path):
    photo = Image.open(path).convert("RGB")
    small = photo.resize((photo.width * 5 // 8, photo.height * 5 // 8), Image.Resampling.LANCZOS)
    return [np.asarray(p).transpose(2, 0, 1) for p in (photo, small)]
def load_photos(folder, crop):
    files = sorted(folder.rglob("*.webp")); held = files[16::32]
    return [p for f in files if f not in held for p in load_photo(f)], [load_photo(f)[0] for f in held]
