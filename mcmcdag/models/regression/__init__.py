"""Scores from one main-effects regression a family: mlik, glm-bic, glm-aic and glm-mdl."""
