"""The networks that --net knows by name. All but the autoencoders are layer lists."""

_DIGITS = "conv:16,pool,conv:32,pool,dense:120"

# A preset's list for each form of input; "" stands for the forms not named.
LAYER_LISTS = {
    "digits": {"": _DIGITS},
    "mlp": {"images": "dense:256", "": "dense:64"},
    "linear": {"": "linear"},
    "cnn": {
        "text": "embed:32,conv:128:5,conv:128:5",
        "sequences": "conv:32:9,max,dense:32",
        "": "conv:32,conv:32,pool,dropout:0.2,dense:128,dropout:0.2",
    },
    "photos": {"": "conv:16,pool,conv:32,pool,conv:32,pool,conv:32,pool,dense:120"},
    **{cell: {"text": f"embed:32,{cell}:128", "": f"{cell}:64"} for cell in ("rnn", "gru", "lstm")},
}
AUTOENCODERS = ("autoencoder", "vae")
NAMES = (*LAYER_LISTS, *AUTOENCODERS)
DEFAULTS = {"rows": "mlp", "images": "digits", "sequences": "cnn", "text": "gru"}
PHOTO_SIDE = 64  # from this size on, the digit network's dense layer would hold a million weights
