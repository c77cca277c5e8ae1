"""Tables, plots and the HTML page that shows them."""
