from ipywidgets import IntSlider

from workbench.course.plots import Plot


def reciprocal(left, right, n):
    """One over <n>."""
    left.plot([0, 1 / n], label="slope")
    right.set_title(f"n is {n}")


def test_a_plot_is_drawn_again_and_recovers_from_an_error():
    shown = Plot(reciprocal, {"n": (slider := IntSlider(1))})
    assert "n is 1" in shown.picture.value
    slider.value = 0
    assert shown.picture.value == "<pre>ZeroDivisionError: division by zero</pre>"
    slider.value = 2
    assert "n is 2" in shown.picture.value


def test_a_plot_takes_the_themes_ink_and_its_saved_picture_has_its_own():
    shown = Plot(reciprocal, {"n": IntSlider(1)})
    live, saved = shown.picture.value, shown._repr_mimebundle_()["image/svg+xml"]
    assert 'aria-label="One over &lt;n&gt;."' in live
    assert "currentColor" in live
    assert "<style" not in live
    assert "currentColor" not in saved
    assert "background: white" in saved
