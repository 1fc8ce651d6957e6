"""Translates the sentences that the engine has already written, and finds the strings that lack a translation.

The engine writes English, and stores much of it. So its sentences are translated when they are shown, by matching them
against templates. The templates are read from the engine's source, and `locale/zh/engine.po` has their Chinese.
"""
