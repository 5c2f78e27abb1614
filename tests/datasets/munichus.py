"""An invented dataset in MUNIChus' layout, written by the `datasets` library."""

import io
import itertools

from PIL import Image

# Each language's sentence, and the people and places that fill it.
_SENTENCES = {
    "ar": ("وصل {} إلى {} صباح يوم الاثنين", "الوزير المعلم الطبيب", "القاهرة بيروت"),
    "en": ("The {} arrives in {} on Monday morning.", "minister teacher doctor", "Leeds Cardiff"),
    "fr": ("Le {} arrive à {} lundi matin.", "ministre professeur médecin", "Lyon Nîmes"),
    "hi": ("{} सोमवार सुबह {} पहुंचे।", "मंत्री शिक्षक डॉक्टर", "दिल्ली मुंबई"),
    "id": ("{} tiba di {} pada Senin pagi.", "Menteri Guru Dokter", "Jakarta Bandung"),
    "ja": ("{}は月曜日の朝、{}に到着した。", "大臣 教師 医師", "東京 大阪"),
    "si": ("{} සඳුදා උදෑසන {} වෙත පැමිණියේය.", "ඇමති ගුරුවරයා වෛද්‍යවරයා", "කොළඹ ගාල්ල"),
    "ur": ("{} پیر کی صبح {} پہنچے۔", "وزیر استاد ڈاکٹر", "لاہور کراچی"),
    "yue": ("{}星期一朝早去到{}。", "部長 老師 醫生", "香港 澳門"),
    "zh": ("{}星期一早上抵达{}。", "部长 教师 医生", "北京 上海"),
}


def invented_captions():
    """Six for each language."""
    return {
        language: [sentence.format(*pair) for pair in itertools.product(who.split(), where.split())]
        for language, (sentence, who, where) in _SENTENCES.items()
    }


def drawn_photos(count=6):
    photos = []
    for number in range(count):
        saved = io.BytesIO()
        Image.new("RGB", (32, 24), (40 * number, 90, 200)).save(saved, "JPEG")
        photos.append(saved.getvalue())
    return photos


def write_munichus(folder, captions=None, photos=None, train=2):
    """For `data import munichus FOLDER`: a configuration for each language, with no ids.

    `captions` has a list for each language, whose first `train` are the training split's. `photos`
    are image files' bytes, which are used in turn.
    """
    import datasets

    datasets.disable_progress_bars()
    texts = dict.fromkeys(("caption", "title", "content"), datasets.Value("string"))
    features = datasets.Features({"image": datasets.Image(), **texts})
    images = itertools.cycle(photos or drawn_photos())
    card = ["---", "configs:"]
    for language, listed in (captions or invented_captions()).items():
        card += [f"- config_name: {language}", "  data_files:"]
        for split, chosen in (("train", listed[:train]), ("test", listed[train:])):
            columns = {
                "image": [{"bytes": next(images), "path": None} for _ in chosen],
                "caption": chosen,
                "title": [caption[:12] for caption in chosen],
                "content": [f"{caption} {listed[0]}" for caption in chosen],
            }
            file = folder / language / f"{split}-00000-of-00001.parquet"
            file.parent.mkdir(parents=True, exist_ok=True)
            datasets.Dataset.from_dict(columns, features=features).to_parquet(str(file))
            card += [f"  - split: {split}", f"    path: {language}/{split}-*"]
    (folder / "README.md").write_text("\n".join([*card, "---\n"]), encoding="utf-8")
    return folder
